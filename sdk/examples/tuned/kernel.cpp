// Replaces one op's kernel on the CPU. tf-check holds it to that op's case, as rms_norm.replaced.
#include "sdk/ops/rms_norm.h"

namespace {

using namespace tf::sdk;

// Keeps a round on one thread, and leaves prompts to the SDK's kernel.
void serial_rms_norm(const cpu::Queue& queue, const Pass& pass, const RmsNorm& op) {
  if (pass.role == Role::kPrefill) return cpu::run(queue, pass, op);
  for (uint32_t row = 0; row < pass.rows; ++row) cpu::rms_norm(op.input[row], op.gain, op.epsilon, op.output[row]);
}

const Replacement kNorm(serial_rms_norm, {"serial_rms_norm"});

}  // namespace
