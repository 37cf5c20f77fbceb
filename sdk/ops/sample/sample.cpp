#include "sdk/ops/sample/sample.h"

#include "sdk/program/step_builder.h"

namespace tf::sdk {

void Sample::plan(StepBuilder& build) {
  build.need_at_most("sampling from a vocabulary of", logits.width, kMaxVocab);
  if (!build.on_cuda()) return;
  build.name_kernel("sample", "sample_tokens");
  groups = build.scratch.take<GroupSummary>(size_t{std::min(build.max_rows, kMaxRoundRows)} * kSampleGroups);
}

void cpu::run(const Queue& queue, const Pass& pass, const Sample& op) {
  const tf_device& device = queue.device;
  if (!TF_HAS(&device, tf_device, sample) || device.sample == nullptr) {
    throw Error(TF_UNSUPPORTED,
                "sampling on the cpu target needs the host's sampler, which this older host does not lend");
  }
  queue.pool.for_each(pass.rows, kExpCost * op.logits.width, [&](size_t row) {
    const BatchRun& run = pass.batch->run_at(row);
    const tf_sampling sampling{TF_SAMPLING_SIZE, run.top_k, run.temperature, run.top_p, run.min_p, run.seed};
    const uint32_t position = pass.batch->position_of(row) + 1;
    const int32_t token = device.sample(&device, op.logits.row(row), op.logits.width, &sampling, position, nullptr);
    op.tokens[row] = token == TF_TOKEN_NON_FINITE ? op.non_finite : token;
  });
}

}  // namespace tf::sdk
