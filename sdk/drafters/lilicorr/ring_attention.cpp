#include "sdk/drafters/lilicorr/ring_attention.h"

#include <algorithm>
#include <cmath>

#include "sdk/formats/floats.h"
#include "sdk/ops/attention/online_softmax.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk {

void RingAttend::plan(StepBuilder& build) const {
  build.need_kernel(ring.head_dim == 64 || ring.head_dim == 128, "attention with head_dim", ring.head_dim,
                    "64 and one for 128");
}

void cpu::run(const Queue& queue, const Pass& pass, const RingAttend& op) {
  const size_t dim = op.ring.head_dim;
  const size_t heads = op.queries.width / dim;
  const float scale = 1 / std::sqrt(static_cast<float>(dim));
  queue.pool.for_each(pass.rows * heads, 8 * dim * op.window, [&](size_t task) {
    const auto row = static_cast<uint32_t>(task / heads);
    const size_t head = task % heads;
    const BatchRun& run = pass.batch->run_at(row);
    const std::span<const float> query = op.queries[row].subspan(head * dim, dim);
    const std::span<float> sums = op.output[row].subspan(head * dim, dim);
    std::ranges::fill(sums, 0.0F);
    OnlineSoftmax softmax;
    if (op.sinks != nullptr) softmax = {.peak = op.sinks[head], .total = 1};
    for (uint32_t at = op.oldest_key(pass.batch->position_of(row)); at < run.position + run.rows; ++at) {
      const uint16_t* key = op.ring.rows.at(run.lane, at) + head / op.group_size() * dim;
      const uint16_t* value = key + op.ring.kv_heads * dim;
      float score = 0;
      for (size_t i = 0; i < dim; ++i) score += query[i] * bf16_to_float(key[i]);
      float weight = score * scale;  // scaled here, to be compared with the sink
      softmax.weigh({&weight, 1}, 1, sums);
      for (size_t i = 0; i < dim; ++i) sums[i] += weight * bf16_to_float(value[i]);
    }
    for (float& sum : sums) sum /= softmax.total;
  });
}

}  // namespace tf::sdk
