#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/attention/append_kv.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kWarps = 4;
constexpr uint32_t kManyRows = 128;  // enough to fill the card with warps of several heads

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

// A warp is up to kHeads heads of one row, which share their angles and gains. The keys' warps come first, then the
// values', then the queries'. A thread has up to kPairs pairs of each head's values: those that turn together, and past
// them neighbours. Every rounding is spelled out, so that a row's bits do not depend on kHeads.
template <uint32_t kPairs, uint32_t kHeads>
__global__ void __launch_bounds__(kWarps * 32) append_kv(AppendKv op, const Batch* batch, uint32_t query_heads) {
  release_next_kernel();
  const uint32_t row = blockIdx.x;
  const uint32_t index = blockIdx.y * kWarps + threadIdx.x / 32;
  const uint32_t kv_warps = divide_up(op.kv_heads(), kHeads);
  const bool is_key = index < kv_warps;
  const bool is_query = index >= 2 * kv_warps;
  const uint32_t first_head = (index - (is_key ? 0 : is_query ? 2 : 1) * kv_warps) * kHeads;
  const uint32_t all_heads = is_query ? query_heads : op.kv_heads();
  if (row >= batch->rows || first_head >= all_heads) return;
  const BatchRun& run = batch->run_at(row);
  const uint32_t position = batch->position_of(row);
  const uint32_t lane = run.lane;
  const uint32_t dim = op.head_dim();
  const bool stores = !is_query && !op.overwritten(run, position);
  const uint32_t stride = is_query ? op.query_stride() : dim;
  const uint32_t offset = first_head * stride;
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
  const auto for_each_head = [&](auto body) {
#pragma unroll
    for (uint32_t head = 0; head < kHeads; ++head) {
      if (head == 0 || first_head + head < all_heads) body(head);
    }
  };
  float2 rotations[kPairs] = {};
  for_each_pair([&](uint32_t i, uint32_t pair, uint32_t, uint32_t) {
    if (pair < turning) rotations[i] = rotation(position, op.frequencies[pair]);
  });
  wait_for_inputs();

  float2 x[kHeads][kPairs] = {};
  for_each_pair([&](uint32_t i, uint32_t, uint32_t a, uint32_t b) {
    for_each_head([&](uint32_t head) { x[head][i] = {source[head * stride + a], source[head * stride + b]}; });
  });
  uint16_t* cached = stores ? destination(op, lane, position, first_head, !is_key) : nullptr;
  if (bias != nullptr) {
    for_each_head([&](uint32_t head) {
      const float* own = bias + offset + head * stride;
      for_each_pair([&](uint32_t i, uint32_t, uint32_t a, uint32_t b) {
        x[head][i] = {x[head][i].x + own[a], x[head][i].y + own[b]};
      });
      if (is_query && op.gated) {
#pragma unroll 1
        for (uint32_t i = dim + threadIdx.x % 32; i < 2 * dim; i += 32) source[head * stride + i] += own[i];
      }
    });
  }
  if (gain != nullptr) {
    float scales[kHeads];
#pragma unroll
    for (uint32_t head = 0; head < kHeads; ++head) {
      float squares = 0;
#pragma unroll
      for (const float2 two : x[head]) squares = fmaf(two.x, two.x, fmaf(two.y, two.y, squares));
      scales[head] = warp_reduce(squares, Add{});
    }
#pragma unroll
    for (float& scale : scales) scale = rsqrtf(__fdiv_rn(scale, static_cast<float>(dim)) + op.epsilon);
    for_each_pair([&](uint32_t i, uint32_t, uint32_t a, uint32_t b) {
      const float2 gains{gain[a], gain[b]};
#pragma unroll
      for (uint32_t head = 0; head < kHeads; ++head) {
        x[head][i] = {__fmul_rn(x[head][i].x * scales[head], gains.x), __fmul_rn(x[head][i].y * scales[head], gains.y)};
      }
    });
  }
  const uint32_t cached_stride = op.into_ring() ? dim : 2 * kPageTokens * dim;
  for_each_pair([&](uint32_t i, uint32_t pair, uint32_t a, uint32_t b) {
    const auto [sine, cosine] = rotations[i];
    if (pair < turning) {
#pragma unroll
      for (auto& of_head : x) {
        const float2 two = of_head[i];
        of_head[i] = {fmaf(two.x, cosine, -(two.y * sine)), fmaf(two.y, cosine, two.x * sine)};
      }
    }
    if (is_query) {
      for_each_head([&](uint32_t head) {
        source[head * stride + a] = x[head][i].x;
        source[head * stride + b] = x[head][i].y;
      });
    } else if (stores) {
      for_each_head([&](uint32_t head) {
        cached[head * cached_stride + a] = to_bf16(x[head][i].x);
        cached[head * cached_stride + b] = to_bf16(x[head][i].y);
      });
    }
  });
}

template <uint32_t kPairs, uint32_t kHeads>
void launch_for(const Queue& queue, const Pass& pass, const AppendKv& op) {
  const bool queries_change = op.query_bias != nullptr || op.query_gain != nullptr || op.frequencies != nullptr;
  const uint32_t query_heads = queries_change ? op.queries.width / op.query_stride() : 0;
  const uint32_t warps = 2 * divide_up(op.kv_heads(), kHeads) + divide_up(query_heads, kHeads);
  launch<append_kv<kPairs, kHeads>, kWarps * 32>(queue, dim3(pass.rows, divide_up(warps, kWarps)), op, pass.batch,
                                                 query_heads);
}

template <uint32_t kPairs>
void append(const Queue& queue, const Pass& pass, const AppendKv& op) {
  (pass.rows < kManyRows ? launch_for<kPairs, 1> : launch_for<kPairs, 16 / kPairs>)(queue, pass, op);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const AppendKv& op) {
  (op.head_dim() <= 128 ? append<128 / 64> : append<kMaxHeadDim / 64>)(queue, pass, op);
}

}  // namespace tf::sdk::cuda
