// Fuses neighbouring ops: attention's two narrow GEMMs share one parallel loop on the CPU.
#include "sdk/lowering/fuse.h"

#include "hooks.h"
#include "sdk/ops/linear/cpu.h"

namespace {

using namespace tf::sdk;

struct TwoLinears {
  static constexpr const char* kName = "two_linears";

  Linear linears[2];

  void plan(StepBuilder& build) const { build.name_kernel("keys and values", "two_linears"); }
};

// Each value is computed as the SDK's kernel computes it, so the bits are the same.
void run(const cpu::Queue& queue, const Pass& pass, const TwoLinears& op) {
  const uint32_t cols = op.linears[0].input.width;
  const cpu::RowSpan x{op.linears[0].input[0].data(), pass.rows, cols, cols};
  queue.pool.for_each(2, size_t{pass.rows} * cols * op.linears[0].sums.width, [&](size_t i) {
    const Rows& y = op.linears[i].sums;
    cpu::linear(*op.linears[i].weights.stored, {0, y.width}, x, {y.data, pass.rows, y.width, y.stride});
  });
}

}  // namespace

void fuse_keys_and_values(Builder& build) {
  if (build.on_cuda()) return;  // there they are one GEMM, or run side by side
  fuse<Linear, Linear>(build, build.program.blocks, kLoneRows, [](const Linear& first, const Linear& second) {
    const bool both_follow = first.overlap == Overlap::kFollower && second.overlap == Overlap::kFollower;
    return both_follow ? std::optional(TwoLinears{{first, second}}) : std::nullopt;
  });
}
