// The kernel that takes a lone row through a run of blocks, with a block on every SM. A plugin compiles it for its own
// formats, by calling tuning_for().
#pragma once

#include "sdk/cuda/hopper.cuh"
#include "sdk/fused/fetcher.cuh"
#include "sdk/fused/inputs.cuh"
#include "sdk/fused/lone_rounds.h"
#include "sdk/fused/portions.cuh"
#include "sdk/fused/product.cuh"

namespace tf::sdk::fused {

template <typename T>
__device__ inline void copy_list(T* to, const T* from, uint32_t count) {
  for (uint32_t i = threadIdx.x; i < count * sizeof(T) / 8; i += blockDim.x) {
    reinterpret_cast<uint2*>(to)[i] = reinterpret_cast<const uint2*>(from)[i];
  }
}

// Finds this launch's half, and clears the other.
__device__ inline void take_turn(const Exchange& exchange) {
  const uint32_t turn = __ldcg(exchange.turns + blockIdx.x);
  auto* other = reinterpret_cast<uint4*>(exchange.halves + (turn + 1) % 2 * exchange.words);
  for (uint32_t i = blockIdx.x * kThreads + threadIdx.x; i < exchange.words / 4; i += gridDim.x * kThreads)
    other[i] = {};
  if (threadIdx.x == 0) shared().exchange = exchange.halves + turn % 2 * exchange.words;
  meet();
  if (threadIdx.x == 0) exchange.turns[blockIdx.x] = turn + 1;
}

template <Format... kFormats>
__device__ inline void work(const Row& row, const Layout& layout, const Batch* batch) {
  copy_list(shared().phases, row.phases, row.phase_count);
  copy_list(shared().scans, row.scans, row.scan_count);
  copy_list(&shared().run, batch->runs, 1);
  if (threadIdx.x == 0) {
    shared().patience = 1 << 23;
    shared().ring.init(32, kThreads);
    shared().routers.init(kRoutingThreads);
    shared().routed.init(kRoutingThreads, 32);
    publish_barriers();
  }
  if (threadIdx.x < 256) shared().integer_table.fill();
  shared().table.fill();
  __syncthreads();
  Phase own;
  if (threadIdx.x < row.phase_count) own = share_out(shared().phases[threadIdx.x], layout);
  __syncthreads();
  if (threadIdx.x < row.phase_count) shared().phases[threadIdx.x] = own;
  __syncthreads();
  if (threadIdx.x < 32) list_own_products(row.phase_count);
  __syncthreads();
  release_next_kernel();
  if (__shfl_sync(kWholeWarp, threadIdx.x / 32, 0) == kWarps) return Fetcher(layout).work();

  wait_for_inputs();
  take_turn(row.exchange);
  float2 residual{};
  uint32_t turn = 0;
  uint32_t routed = 0;
#pragma unroll 1
  for (uint32_t index = 0; index < row.phase_count; ++index) {
    const Phase& phase = shared().phases[index];
    __syncwarp();
    if (phase.kind == Kind::kProduct) {
      multiply<kFormats...>(phase, layout, turn, routed, residual);
      index += phase.asides;
    } else if (phase.kind == Kind::kPairs) {
      take_pairs<kThreads, divide_up(kMostColumns / 8, kThreads)>(phase, threadIdx.x);
      meet();
    } else if (phase.kind == Kind::kNorm) {
      normalize(phase);
    } else if (phase.kind == Kind::kScan) {
      scan(phase);
    } else {
      take_operand(phase);
    }
    if (phase.starts_block() && threadIdx.x / 32 == kWarps - 1)
      call_ahead(&phase + 1, shared().phases + row.phase_count);
  }
}

template <Format... kFormats>
__global__ void __launch_bounds__(kThreads + 32, 1)
    fused_row(const __grid_constant__ Row row, const __grid_constant__ Layout layout, const Batch* batch) {
#if __CUDA_ARCH__ >= 900
  work<kFormats...>(row, layout, batch);
#endif
}

// The same with a longer ring.
template <Format... kFormats>
__global__ void __launch_bounds__(kThreads + 32, 1)
    hopper_fused_row(const __grid_constant__ Row row, const __grid_constant__ Layout layout, const Batch* batch) {
#if TF_HOPPER_CODE
  work<kFormats...>(row, layout, batch);
#endif
}

template <auto kKernel, uint32_t kSharedBytes>
bool launch_with(const Queue& queue, const Pass& pass, const LoneRow& op) {
  constexpr uint32_t kFewestStages = 3;
  constexpr uint32_t kLeastStageBytes = 2 * chunk_bytes(Format::kBF16);
  const uint32_t sms = std::min(card_attribute(cudaDevAttrMultiProcessorCount), Exchange::kMostBlocks);
  uint32_t sums_bytes = 0;
  for (const Phase& phase : op.phases) {
    if (phase.kind != Kind::kProduct) continue;
    if (8 * phase.most_tiles(sms) > kThreads || phase.top_k > sms) return false;
    sums_bytes = std::max(sums_bytes, padded(phase.most_tiles(sms) * phase.slices * phase.unit_bytes()));
  }
  constexpr uint32_t kRoom = kSharedBytes - sizeof(Shared);
  if (sums_bytes + kFewestStages * kLeastStageBytes > kRoom) return false;
  Layout layout{.second_sums_at = 16 * sums_bytes <= kRoom ? sums_bytes : 0};
  layout.ring_at = layout.second_sums_at + sums_bytes;
  layout.ring_bytes = kRoom - layout.ring_at;
  layout.stage_bytes = std::clamp(op.tuning.stage_bytes, kLeastStageBytes, layout.ring_bytes / kFewestStages);
  layout.whole_bytes = layout.ring_bytes / 2;
  cuda::launch<kKernel, kThreads + 32, kSharedBytes>(queue, sms, op.row, layout, pass.batch);
  return true;
}

// As Tuning::launch.
template <Format... kFormats>
bool launch(const Queue& queue, const Pass& pass, const LoneRow& op) {
  if (queue.hopper) return launch_with<hopper_fused_row<kFormats...>, (227 << 10)>(queue, pass, op);
  return queue.overlap && launch_with<fused_row<kFormats...>, (99 << 10)>(queue, pass, op);
}

template <Format... kFormats>
Tuning tuning_for() {
  static_assert(((fused_chunk_bytes(kFormats) == chunk_bytes(kFormats)) && ...), "this format cannot be fused");
  return {.formats = {kFormats...}, .launch = launch<kFormats...>};
}

}  // namespace tf::sdk::fused
