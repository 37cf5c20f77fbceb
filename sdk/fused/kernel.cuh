// The kernel that takes a lone row through a run of blocks, with a block on every SM. A plugin compiles it for its own
// formats, by calling tuning_for().
#pragma once

#include "sdk/cuda/hopper.cuh"
#include "sdk/fused/fetcher.cuh"
#include "sdk/fused/inputs.cuh"
#include "sdk/fused/lone_rounds.h"

namespace tf::sdk::fused {

template <typename T>
__device__ inline void copy_list(T* to, const T* from, uint32_t count) {
  for (uint32_t i = threadIdx.x; i < count * sizeof(T) / 8; i += blockDim.x) {
    reinterpret_cast<uint2*>(to)[i] = reinterpret_cast<const uint2*>(from)[i];
  }
}

// Returns this launch's half, and clears the other.
__device__ inline uint32_t* take_turn(const Exchange& exchange) {
  const uint32_t turn = __ldcg(exchange.turns + blockIdx.x);
  auto* other = reinterpret_cast<uint4*>(exchange.halves + (turn + 1) % 2 * exchange.words);
  for (uint32_t i = blockIdx.x * kThreads + threadIdx.x; i < exchange.words / 4; i += gridDim.x * kThreads)
    other[i] = {};
  meet();
  if (threadIdx.x == 0) exchange.turns[blockIdx.x] = turn + 1;
  return exchange.halves + turn % 2 * exchange.words;
}

template <Format... kFormats>
__device__ inline void work(const Row& row, const Layout& layout, const Batch* batch) {
  copy_list(shared().phases, row.phases, row.phase_count);
  copy_list(shared().scans, row.scans, row.scan_count);
  copy_list(&shared().run, batch->runs, 1);
  shared().ranking.clear();
  if (threadIdx.x == 0) {
    shared().ring.init(1, kWarps);
    shared().routed.init(1, 1);
    publish_barriers();
  }
  if (threadIdx.x < 256) shared().integer_table.fill();
  shared().table.fill();
  if (threadIdx.x < row.phase_count) share_out(shared().phases[threadIdx.x], layout.stage_bytes);
  __syncthreads();
  release_next_kernel();
  if (__shfl_sync(kWholeWarp, threadIdx.x / 32, 0) == kWarps) return Fetcher(layout).work(row.phase_count);

  wait_for_inputs();
  Exchanger exchanger(take_turn(row.exchange));
  float2 residual{};
  Ring::Place place;
  StageRing<1>::Place routed_place;
#pragma unroll 1
  for (uint32_t index = 0; index < row.phase_count; ++index) {
    const Phase& phase = shared().phases[index];
    __syncwarp();
    if (phase.kind == Kind::kProduct) {
      multiply<kFormats...>(phase, layout, place, exchanger, residual);
    } else if (phase.kind == Kind::kPairs) {
      take_pairs<kThreads, divide_up(kMostColumns / 8, kThreads)>(phase, threadIdx.x, exchanger);
      meet();
    } else if (phase.kind == Kind::kNorm) {
      normalize(phase, exchanger);
    } else if (phase.kind == Kind::kRoute) {
      route_and_take_pairs(phase, exchanger, routed_place);
      index += 2;
    } else if (phase.kind == Kind::kCombine) {
      phase.top_k <= 12 ? combine<12>(phase, exchanger) : combine<24>(phase, exchanger);
    } else if (phase.kind == Kind::kScan) {
      scan(phase, exchanger);
    } else {
      take_operand(phase);
    }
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
  Layout layout{};
  for (const Phase& phase : op.phases) {
    if (phase.kind != Kind::kProduct) continue;
    if (8 * phase.most_tiles(sms) > kThreads || phase.top_k > sms) return false;
    layout.units_bytes =
        std::max(layout.units_bytes, padded(phase.most_tiles(sms) * phase.slices * phase.unit_bytes()));
  }
  if (sizeof(Shared) + layout.units_bytes + kFewestStages * kLeastStageBytes > kSharedBytes) return false;
  const uint32_t room = kSharedBytes - sizeof(Shared) - layout.units_bytes;
  layout.stage_bytes = std::clamp(op.tuning.stage_bytes, kLeastStageBytes, room / kFewestStages) / 128 * 128;
  layout.stages = std::min(room / layout.stage_bytes, kMostStages);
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
