// The fused kernel's phases that a few warps can do while the others multiply.
#pragma once

#include "sdk/fused/exchange.cuh"

namespace tf::sdk::fused {

// By whole warps, of whose kTakers threads this is number `taker`. Each has up to kAtOnce loads in flight.
template <uint32_t kTakers, int kAtOnce>
__device__ inline void take_pairs(const Phase& phase, uint32_t taker) {
  const uint32_t runs = phase.width;
#pragma unroll 1
  for (uint32_t first = taker; first < runs; first += kAtOnce * kTakers) {
    const int count = (runs - first + kTakers - 1) / kTakers;
    uint32_t words[kAtOnce][4];
    await(words, phase.from + 4 * first, 4 * kTakers, count);
    const auto pairs = [&](int i) { return make_uint4(words[i][0], words[i][1], words[i][2], words[i][3]); };
    const auto run = [&](int i) { return phase.first_run() + first + i * kTakers; };
    if (kAtOnce <= 2 && phase.integers) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (i < count) integers::quantize(pairs(i), shared().planes[run(i) / 32], shared().plane_units[run(i) / 32]);
      }
    } else {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (i < count) shared().input[run_place(run(i))] = pairs(i);
      }
    }
  }
  __syncwarp();
}

// As combine_experts. The SMs share the columns: a warp takes four, and each of its lanes one expert's.
__device__ inline void combine(const Phase& phase, uint32_t warp) {
  const uint32_t width = phase.chunks * kChunk;
  const uint32_t lane = threadIdx.x % 32;
#pragma unroll 1
  for (uint32_t column = 4 * (warp * gridDim.x + blockIdx.x); column < width; column += 4 * kAsideWarps * gridDim.x) {
    uint32_t words[1][4];
    await(words, phase.from + lane * width + column, 0, lane < phase.top_k ? 1 : 0);
    __syncwarp();
    float sums[4] = {};
#pragma unroll 2
    for (uint32_t rank = 0; rank < phase.top_k; ++rank) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        sums[i] =
            fmaf(shared().choice_weights[rank], __uint_as_float(__shfl_sync(kWholeWarp, words[0][i], rank)), sums[i]);
      }
    }
    if (lane < 2)
      publish(phase.to + column / 2 + lane, lane == 0 ? pack_bf16(sums[0], sums[1]) : pack_bf16(sums[2], sums[3]));
  }
}

// By one thread.
__device__ inline void call_weights(const Phase& phase) {
  if (phase.call.phases_on == 0) return;
  const Phase& product = *(&phase + phase.call.phases_on);
  const uint32_t tile_bytes = product.chunks * product.portion.chunk_bytes;
  const uint32_t begin = phase.call.begin_kib << 10;
  const uint32_t end = min(phase.call.end_kib << 10, product.portion.tiles * tile_bytes);
  const auto* own = static_cast<const std::byte*>(product.constants) + size_t{product.portion.first_tile} * tile_bytes;
  if (begin < end) prefetch_l2(own + begin, end - begin);
}

inline constexpr uint32_t kRoutingThreads = 64;

// As route_by_blocks, for the fetching warp and for the combine.
__device__ inline void route(const Phase& phase, uint32_t thread, uint32_t& routed) {
  constexpr int kOwn = kMaxExperts / kRoutingThreads;
  // They meet four times a routing, so the barrier's phases start even.
  auto meet_routers = [turn = 0U]() mutable {
    shared().routers.arrive();
    shared().routers.wait(turn++);
    __syncwarp();
  };
  RowRanking& ranking = shared().ranking;
  const int count = (phase.width + kRoutingThreads - 1 - thread) / kRoutingThreads;
  float biases[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    biases[i] = i < count ? __ldg(static_cast<const float*>(phase.constants) + kRoutingThreads * i + thread) : 0;
  }
  if (thread < 32) ranking.clear();
  Barrier& chosen = shared().routed.claim({0, routed++});
  meet_routers();
  uint32_t scores[kOwn][1];
  await(scores, phase.from + thread, kRoutingThreads, count);
  // Until the experts are known, memory has nothing else to do.
  if (thread == 32) call_weights(phase);
  uint32_t keys[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    shared().scores[kRoutingThreads * i + thread] = __uint_as_float(scores[i][0]);
    keys[i] = i < count ? key_of(__uint_as_float(scores[i][0]), biases[i]) : 0;
  }
  __syncwarp();
  ranking.rank(keys, phase.top_k, meet_routers);
  chosen.arrive();
  if (thread >= 32) return;
  const float score = thread < phase.top_k ? shared().scores[ranking.experts[thread]] : 0;
  shared().choice_weights[thread] = choice_weight(score, phase.normalizes, phase.factor);
  if (thread == 0 && blockIdx.x == 0 && phase.plain != nullptr) {
    atomicAdd(static_cast<unsigned long long*>(phase.plain), phase.top_k);
  }
}

// By the last warps. A product's last aside is of kPairs, and a routing or a combine may come before it.
__device__ inline void work_beside(const Phase& product, uint32_t& routed) {
  constexpr uint32_t kTakers = 32 * kAsideWarps;
  const uint32_t taker = threadIdx.x - kFirstAsideThread;
  const Phase& first = *(&product + 1);
  if (first.kind == Kind::kRoute && taker < kRoutingThreads) route(first, taker, routed);
  if (first.kind == Kind::kCombine) combine(first, taker / 32);
  __syncwarp();
  const Phase& pairs = *(&product + product.asides);
  pairs.integers ? take_pairs<kTakers, 2>(pairs, taker) : take_pairs<kTakers, 4>(pairs, taker);
  if (taker == 0 && first.kind == Kind::kCombine) call_weights(first);
}

__device__ inline void call_to_l2(const Scan& op) {
  const BatchRun& run = shared().run;
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t values = op.scan.head_dim * op.scan.state_size;
  if (blockIdx.x >= op.scan.heads) return;
  if (lane == 0) prefetch_l2(op.scan.state.row(run.lane) + blockIdx.x * values, values * 4);
  if (blockIdx.x % 16 != 0) return;
  if (lane == 1) prefetch_l2(op.conv.taps, op.conv.channels * kConvTaps * 4);
  if (lane == 2) prefetch_l2(op.conv.bias, padded(op.conv.ring.width) * 4);
  if (lane == 3) prefetch_l2(op.conv.decay_rate, padded(op.scan.heads) * 4);
  if (lane == 4) prefetch_l2(op.scan.skip, padded(op.scan.heads) * 4);
  const uint32_t age = lane - 4;
  if (age - 1 < min(run.position, run.replay_rows + kConvTaps - 1)) {
    prefetch_l2(op.conv.ring.at(run.lane, run.position - age), op.conv.ring.stride * 4);
  }
}

// By the last warp, which has no units of a block's first product: calls to L2 what the phases up to the next block's
// norm read besides the ring and the exchange. Constants are the same for every SM, so a few ask for them.
__device__ inline void call_ahead(const Phase* product, const Phase* end) {
  if (threadIdx.x % 32 == 0) call_weights(product[-1]);
  if (product + 1 < end && product[1].kind == Kind::kScan) call_to_l2(shared().scans[product[1].width]);
  const Phase* own = product + threadIdx.x % 32;
  if (blockIdx.x % 16 != 8 || own >= end || threadIdx.x % 32 >= kMostBlockPhases) return;
  if (own->kind == Kind::kNorm) prefetch_l2(own->constants, own->chunks * kChunk * 4);
  if (own->kind == Kind::kRoute) prefetch_l2(own->constants, padded(own->width) * 4);
  if (own->kind == Kind::kProduct && own->top_k > 0) prefetch_l2(own->scales, own->width * 4 / 16 * 16 + 16);
}

}  // namespace tf::sdk::fused
