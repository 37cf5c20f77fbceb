#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/rope/cuda.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 128;

__global__ void __launch_bounds__(kThreads) rope_append(RopeAppend op, const Batch* batch) {
  release_next_kernel();
  const uint32_t row = blockIdx.x;
  if (row >= batch->rows) return;
  const BatchRun& run = batch->run_at(row);
  const uint32_t position = run.position + row - run.first_row;
  const uint32_t head_dim = op.cache.head_dim;
  const uint32_t half = head_dim / 2;
  const uint32_t index = threadIdx.x % half;
  float sine = 0;
  float cosine = 1;
  if (op.frequencies != nullptr) {
    // An fp32 angle would lose its fraction at long contexts, so whole turns are taken off in float64.
    const double turns = position * static_cast<double>(op.frequencies[index]) * 0.15915494309189535;
    sincospif(2 * static_cast<float>(turns - rint(turns)), &sine, &cosine);
  }
  const auto turned = [&](const float* pair) {
    return make_float2(pair[0] * cosine - pair[half] * sine, pair[half] * cosine + pair[0] * sine);
  };
  wait_for_inputs();

  for (uint32_t head = threadIdx.x / half; head < op.cache.kv_heads; head += kThreads / half) {
    const float2 key = turned(op.keys.row(row) + head * head_dim + index);
    const float* value = op.values.row(row) + head * head_dim + index;
    uint16_t* cached =
        op.cache.page(run.lane, position / kPageTokens, head) + position % kPageTokens * head_dim + index;
    cached[0] = to_bf16(key.x);
    cached[half] = to_bf16(key.y);
    cached[kPageTokens * head_dim] = to_bf16(value[0]);
    cached[kPageTokens * head_dim + half] = to_bf16(value[half]);
  }
  if (op.frequencies == nullptr) return;
  for (uint32_t head = threadIdx.x / half; head < op.queries.width / head_dim; head += kThreads / half) {
    float* pair = op.queries.row(row) + head * head_dim + index;
    const float2 query = turned(pair);
    pair[0] = query.x;
    pair[half] = query.y;
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const RopeAppend& op) {
  launch<rope_append, kThreads>(queue, pass.rows, op, pass.batch);
}

}  // namespace tf::sdk::cuda
