#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/store_heads/cuda.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kWarps = 4;
constexpr uint32_t kMostPairs = 2;  // of a thread: value i and value i + head_dim / 2

// Where a head's keys, or its values, go; null if nowhere.
__device__ inline uint16_t* destination(const StoreHeads& op, const BatchRun& run, uint32_t position, uint32_t head,
                                        bool values) {
  if (op.ring.data != nullptr) {
    // A long piece would wrap around.
    if (position + op.ring.rows < run.position + run.rows) return nullptr;
    return op.ring.row(run.lane, position) + (values ? op.keys.width : 0) + head * op.head_dim;
  }
  if (position == 0) return nullptr;
  const uint32_t slot = position - 1;
  return op.pages.page(run.lane, slot / kPageTokens, head) +
         ((values ? kPageTokens : 0) + slot % kPageTokens) * op.head_dim;
}

// A warp is one head of one row: the keys' heads come first, then the values', then the queries'.
__global__ void __launch_bounds__(kWarps * 32) store_heads(StoreHeads op, const Batch* batch) {
  release_next_kernel();
  wait_for_inputs();
  const uint32_t row = blockIdx.x;
  const uint32_t kv_heads = op.keys.width / op.head_dim;
  const uint32_t index = blockIdx.y * kWarps + threadIdx.x / 32;
  if (row >= batch->rows || index >= 2 * kv_heads + op.queries.width / op.head_dim) return;
  const BatchRun& run = batch->run_at(row);
  const uint32_t position = run.position + row - run.first_row;
  const bool is_query = index >= 2 * kv_heads;
  const bool is_value = !is_query && index >= kv_heads;
  const uint32_t head = is_query ? index - 2 * kv_heads : index % kv_heads;
  float* source = (is_query   ? op.queries.row(row)
                   : is_value ? op.values.row(row)
                              : op.keys.row(row)) +
                  head * op.head_dim;
  const float* gain = is_query ? op.query_gain : is_value ? nullptr : op.key_gain;
  uint16_t* cached = is_query ? nullptr : destination(op, run, position, head, is_value);
  const uint32_t half = op.head_dim / 2;

  float2 pairs[kMostPairs];
  float squares = 0;
#pragma unroll
  for (uint32_t i = 0; i < kMostPairs; ++i) {
    const uint32_t at = 32 * i + threadIdx.x % 32;
    pairs[i] = at < half ? make_float2(source[at], source[half + at]) : float2{};
    squares = fmaf(pairs[i].x, pairs[i].x, fmaf(pairs[i].y, pairs[i].y, squares));
  }
  const float scale = rsqrtf(warp_reduce(squares, Add{}) / static_cast<float>(op.head_dim) + op.epsilon);

#pragma unroll
  for (uint32_t i = 0; i < kMostPairs; ++i) {
    const uint32_t at = 32 * i + threadIdx.x % 32;
    if (at >= half) break;
    float2 pair = pairs[i];
    if (gain != nullptr) pair = make_float2(pair.x * scale * gain[at], pair.y * scale * gain[half + at]);
    if (op.frequencies != nullptr && !is_value) {
      // An fp32 angle would lose its fraction at long contexts, so whole turns are taken off in float64.
      const double turns = position * static_cast<double>(op.frequencies[at]) * 0.15915494309189535;
      float sine = 0;
      float cosine = 0;
      sincospif(2 * static_cast<float>(turns - rint(turns)), &sine, &cosine);
      pair = make_float2(pair.x * cosine - pair.y * sine, pair.y * cosine + pair.x * sine);
    }
    if (is_query) {
      source[at] = pair.x;
      source[half + at] = pair.y;
    } else if (cached != nullptr) {
      cached[at] = to_bf16(pair.x);
      cached[half + at] = to_bf16(pair.y);
    }
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const StoreHeads& op) {
  const uint32_t heads = (2 * op.keys.width + op.queries.width) / op.head_dim;
  launch<store_heads, kWarps * 32>(queue, dim3(pass.rows, divide_up(heads, kWarps)), op, pass.batch);
}

}  // namespace tf::sdk::cuda
