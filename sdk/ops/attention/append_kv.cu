#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/attention/append_kv.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kWarps = 4;

// The sine and cosine of a pair's angle. An fp32 angle would lose its fraction at long contexts, so whole turns are
// taken off in float64.
__device__ inline float2 rotation(uint32_t position, float frequency) {
  const double turns = position * static_cast<double>(frequency) * 0.15915494309189535;
  float2 result;
  sincospif(2 * static_cast<float>(turns - rint(turns)), &result.x, &result.y);
  return result;
}

__device__ inline uint16_t* destination(const AppendKv& op, uint32_t lane, uint32_t position, uint32_t head,
                                        bool is_value) {
  if (op.into_ring()) return op.ring.rows.at(lane, position) + (is_value ? op.keys.width : 0) + head * op.head_dim();
  return op.cache.page(lane, position / kPageTokens, head) +
         ((is_value ? kPageTokens : 0) + position % kPageTokens) * op.head_dim();
}

// A warp is one head of one row: the keys' heads come first, then the values', then the queries'. A thread has up to
// kPairs pairs of values: those that turn together, and past them neighbours.
template <uint32_t kPairs>
__global__ void __launch_bounds__(kWarps * 32) append_kv(AppendKv op, const Batch* batch, uint32_t warps) {
  release_next_kernel();
  const uint32_t row = blockIdx.x;
  const uint32_t index = blockIdx.y * kWarps + threadIdx.x / 32;
  if (row >= batch->rows || index >= warps) return;
  const BatchRun& run = batch->run_at(row);
  const uint32_t position = batch->position_of(row);
  const uint32_t lane = run.lane;
  const uint32_t dim = op.head_dim();
  const bool is_key = index < op.kv_heads();
  const bool is_query = index >= 2 * op.kv_heads();
  const bool stores = !is_query && !op.overwritten(run, position);
  const uint32_t head = index - (is_key ? 0 : is_query ? 2 : 1) * op.kv_heads();
  const uint32_t offset = head * (is_query ? op.query_stride() : dim);
  float* source = (is_key ? op.keys.row(row) : is_query ? op.queries.row(row) : op.values.row(row)) + offset;
  const float* bias = is_key ? op.key_bias : is_query ? op.query_bias : op.value_bias;
  const float* gain = is_key ? op.key_gain : is_query ? op.query_gain : nullptr;
  const uint32_t turning = is_key || is_query ? op.turning_pairs() : 0;

  const auto for_each_pair = [&](auto body) {
#pragma unroll
    for (uint32_t i = 0; i < kPairs; ++i) {
      const uint32_t pair = 32 * i + threadIdx.x % 32;
      const bool apart = pair < turning && !op.interleaved;
      if (pair < dim / 2) body(i, pair, apart ? pair : 2 * pair, apart ? pair + turning : 2 * pair + 1);
    }
  };
  float2 rotations[kPairs] = {};
  for_each_pair([&](uint32_t i, uint32_t pair, uint32_t, uint32_t) {
    if (pair < turning) rotations[i] = rotation(position, op.frequencies[pair]);
  });
  wait_for_inputs();

  float2 x[kPairs] = {};
  for_each_pair([&](uint32_t i, uint32_t, uint32_t a, uint32_t b) { x[i] = make_float2(source[a], source[b]); });
  uint16_t* cached = stores ? destination(op, lane, position, head, !is_key) : nullptr;
  if (bias != nullptr) {
    for_each_pair([&](uint32_t i, uint32_t, uint32_t a, uint32_t b) {
      x[i] = make_float2(x[i].x + bias[offset + a], x[i].y + bias[offset + b]);
    });
    if (is_query && op.gated) {
      for (uint32_t i = dim + threadIdx.x % 32; i < 2 * dim; i += 32) source[i] += bias[offset + i];
    }
  }
  if (gain != nullptr) {
    float squares = 0;
#pragma unroll
    for (const float2 two : x) squares = fmaf(two.x, two.x, fmaf(two.y, two.y, squares));
    const float scale = rsqrtf(warp_reduce(squares, Add{}) / static_cast<float>(dim) + op.epsilon);
    for_each_pair([&](uint32_t i, uint32_t, uint32_t a, uint32_t b) {
      x[i] = make_float2(x[i].x * scale * gain[a], x[i].y * scale * gain[b]);
    });
  }
  for_each_pair([&](uint32_t i, uint32_t pair, uint32_t a, uint32_t b) {
    const auto [sine, cosine] = rotations[i];
    if (pair < turning) x[i] = make_float2(x[i].x * cosine - x[i].y * sine, x[i].y * cosine + x[i].x * sine);
    if (is_query) {
      source[a] = x[i].x;
      source[b] = x[i].y;
    } else if (stores) {
      cached[a] = to_bf16(x[i].x);
      cached[b] = to_bf16(x[i].y);
    }
  });
}

template <uint32_t kPairs>
void append(const Queue& queue, const Pass& pass, const AppendKv& op) {
  const bool queries_change = op.query_bias != nullptr || op.query_gain != nullptr || op.frequencies != nullptr;
  const uint32_t warps = 2 * op.kv_heads() + (queries_change ? op.queries.width / op.query_stride() : 0);
  launch<append_kv<kPairs>, kWarps * 32>(queue, dim3(pass.rows, divide_up(warps, kWarps)), op, pass.batch, warps);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const AppendKv& op) {
  (op.head_dim() <= 128 ? append<128 / 64> : append<kMaxHeadDim / 64>)(queue, pass, op);
}

}  // namespace tf::sdk::cuda
