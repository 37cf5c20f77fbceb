// A wide round's dense GEMMs on Hopper. One thread fetches, and up to three warpgroups multiply 64 rows of weights each
// by the same activations. The bits are sliced_gemm's.
#include <algorithm>

#include "sdk/ops/linear/warpgroup.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kMostGroups = 3;
constexpr uint32_t kGroupTiles = kWarpgroup / 32;
constexpr uint32_t kMostThreads = (1 + kMostGroups) * kWarpgroup;
constexpr uint32_t kMostStages = 8;
constexpr uint32_t kMostDynamicShared = 224 << 10;
// The sums of more rows leave no registers for more than a pair of slices.
constexpr uint32_t kMostRowsOfAllSlices = 64;

using Ring = StageRing<kMostStages>;

// blockIdx.x counts stretches of rows, blockIdx.y panels of weights, and blockIdx.z their slices.
struct Plan {
  uint32_t groups;
  uint32_t block_rows;
  uint32_t block_slices;  // one, a pair or all
  uint32_t stages;
  uint32_t slices;
  uint32_t rows;
  uint32_t zero;

  __host__ __device__ uint32_t tiles() const { return groups * kGroupTiles; }
  __host__ __device__ uint32_t input_bytes() const { return 2 * block_rows * kHalfChunkBytes; }
};

#if TF_HOPPER_CODE
// Shared memory has the stages' activations, and then the stages' weights.
template <typename Weights, uint32_t kRows>
class Block {
 public:
  __device__ Block(const GemmArgs& linear, const Plan& plan, Ring& ring) : linear_(linear), plan_(plan), ring_(ring) {}

  // By one thread.
  __device__ void feed(const CUtensorMap& weights, const CUtensorMap& inputs) const {
    const auto fetch_weights = [&](uint32_t chunk, Ring::Place place) {
      Barrier& full = ring_.claim(place);
      full.arrive_expecting(plan_.tiles() * Chunk::kBytes + kInputBytes);
      Chunk::stream(weights_of(place.stage, 0), weights, first_tile(), chunk, full);
    };
    const uint32_t begin = start_of(first_slice());
    const uint32_t count = start_of(first_slice() + plan_.block_slices) - begin;
#pragma unroll 1
    for (uint32_t i = 0; i < min(count, plan_.stages); ++i) fetch_weights(begin + i, {i, 0});
    await_input();
    Ring::Place place;
#pragma unroll 1
    for (uint32_t chunk = begin; chunk < begin + count; ++chunk, place.advance(plan_.stages)) {
      if (place.lap > 0) fetch_weights(chunk, place);
#pragma unroll
      for (uint32_t half = 0; half < 2; ++half) {
        load_box(inputs_of(place.stage) + half * kInputBytes / 2, inputs, ring_.full[place.stage],
                 chunk * kChunk + half * kChunk / 2, blockIdx.x * kRows);
      }
    }
  }

  // By a warp, whose tile this is among the block's.
  __device__ __forceinline__ void multiply(uint32_t own_tile, const typename Weights::Table& table) const {
    constexpr int kSums = kRows / 2;
    constexpr bool kTakesAll = kRows <= kMostRowsOfAllSlices;
    await_input();
    Ring::Place place;
    float total[kTakesAll ? kSums : 1] = {};
    float pair[kSums] = {};
#pragma unroll 1
    for (uint32_t slice = first_slice(); slice < first_slice() + plan_.block_slices; ++slice) {
      const uint32_t end = start_of(slice + 1);
      float sums[kSums] = {};
      pin(sums);
#pragma unroll 1
      for (uint32_t chunk = start_of(slice); chunk < end; ++chunk, place.advance(plan_.stages)) {
        add_chunk(sums, chunk, place, own_tile, table);
      }
      pin(sums);
#pragma unroll
      for (int i = 0; i < kSums; ++i) pair[i] += sums[i];
      if constexpr (kTakesAll) {
#pragma unroll
        for (int i = 0; i < kSums && slice % 2 == 1; ++i) {
          total[i] += pair[i];
          pair[i] = 0;
        }
      }
    }
    if constexpr (kTakesAll) {
#pragma unroll
      for (int i = 0; i < kSums; ++i) pair[i] += total[i];
    }

    const uint32_t tile = first_tile() + own_tile;
    const ExpertTask task = block_task(linear_, plan_.rows, kRows, blockIdx.x);
    auto& result = reinterpret_cast<float(&)[1][kRows / 8][4]>(pair);
    if (tile < linear_.weights.tiles()) {
      gridDim.z > 1 ? leave_slice(linear_, task, tile, result)
                    : finish(linear_, task, tile, linear_.weights.scales[0] * Weights::kUnit, result);
    }
    // The next kernel waits for this one alone.
    if (linear_.overlap == Overlap::kFollower) wait_for_inputs();
  }

 private:
  using Chunk = Pieces<Weights>;
  static constexpr uint32_t kInputBytes = 2 * kRows * kHalfChunkBytes;

  __device__ uint32_t first_tile() const { return blockIdx.y * plan_.tiles(); }
  __device__ uint32_t first_slice() const { return blockIdx.z * plan_.block_slices; }
  __device__ uint32_t start_of(uint32_t slice) const { return linear_.weights.chunks() * slice / plan_.slices; }
  __device__ static std::byte* inputs_of(uint32_t stage) { return &aligned_shared<std::byte>() + stage * kInputBytes; }
  __device__ std::byte* weights_of(uint32_t stage, uint32_t tile) const {
    return inputs_of(plan_.stages) + (stage * plan_.tiles() + tile) * Chunk::kBytes;
  }

  __device__ void await_input() const {
    if (linear_.overlap != Overlap::kFollower) wait_for_inputs();
    release_next_kernel();
  }

  template <int kSums>
  __device__ __forceinline__ void add_chunk(float (&sums)[kSums], uint32_t chunk, Ring::Place place, uint32_t own_tile,
                                            const typename Weights::Table& table) const {
    const uint32_t lane = threadIdx.x % 32;
    const uint32_t weights = shared_address(weights_of(place.stage, own_tile));
    const uint32_t inputs = shared_address(inputs_of(place.stage)) & 0x3FFFF;
    ring_.await(place);
    typename Weights::Share share;
#pragma unroll
    for (int run = 0; run < 4; ++run) {
      if (run % Chunk::kRunsLoaded == 0)
        share = Chunk::share(weights + 16 * lane, weights + Chunk::word_at(lane), chunk);
      uint32_t parts[2][4];
      Chunk::unpack(share, run, table, plan_.zero, parts);
      wgmma_begin();
#pragma unroll
      for (int part = 0; part < 2; ++part)
        wgmma(sums, parts[part], input_descriptor(inputs, kInputBytes / 2, run, part));
      wgmma_commit();
      run < 3 ? wgmma_wait<1>() : wgmma_wait<0>();
    }
    ring_.release(place.stage);
  }

  const GemmArgs& linear_;
  const Plan& plan_;
  Ring& ring_;
};
#endif

template <typename Weights, uint32_t kRows>
__global__ void __launch_bounds__(kMostThreads, 1)
    hopper_gemm(const __grid_constant__ CUtensorMap weights, const __grid_constant__ CUtensorMap inputs,
                const __grid_constant__ GemmArgs linear, const __grid_constant__ Plan plan) {
#if TF_HOPPER_CODE
  __shared__ typename Weights::Table table;
  __shared__ Ring ring;
  if (linear.overlap != Overlap::kLeader) release_next_kernel();
  if (threadIdx.x == 0) {
    ring.init(1, plan.tiles());
    publish_barriers();
  }
  table.fill();
  __syncthreads();
  const Block<Weights, kRows> block(linear, plan, ring);
  const uint32_t warp = __shfl_sync(kWholeWarp, threadIdx.x / 32, 0);
  if (warp < kGroupTiles) {
    shrink_registers<32>();
    if (threadIdx.x == 0) block.feed(weights, inputs);
  } else {
    grow_registers<160>();
    block.multiply(warp - kGroupTiles, table);
  }
#endif
}

dim3 grid_of(const Plan& plan, const PackedMatrix& weights) {
  return {divide_up(plan.rows, plan.block_rows), divide_up(weights.tiles(), plan.tiles()),
          plan.slices / plan.block_slices};
}

// In an SM's cycles, as fitted on an H200. Larger blocks read less from L2, and more slices a block leave fewer sums to
// be added, but either leaves SMs idle.
double cost_of(const Plan& plan, const PackedMatrix& weights, uint32_t sms) {
  const dim3 grid = grid_of(plan, weights);
  const double multiplying = plan.groups * std::max(4.0 * plan.block_rows, 430.0);
  const double fetching = (plan.input_bytes() + plan.tiles() * chunk_bytes(weights.format)) / 35.0;
  const double ends = 1400 + 1100.0 * plan.block_slices + plan.tiles() * kTileRows * plan.block_rows / 8.4;
  const double block = ends + divide_up(weights.chunks(), grid.z) * std::max(multiplying, fetching);
  const double adding = grid.z > 1 ? 1700 + 1.0 * grid.z * plan.rows * weights.rows / 340 : 0;
  return divide_up(grid.x * grid.y * grid.z, sms) * block + adding;
}

Plan best_plan(const Linear& linear, uint32_t rows, uint32_t slices) {
  const uint32_t sharers = linear.overlap == Overlap::kNone ? 1 : linear.abreast;
  const uint32_t sms = card_attribute(cudaDevAttrMultiProcessorCount) / sharers;
  const auto cost = [&](const Plan& plan) { return cost_of(plan, linear.weights, sms); };
  Plan best{};
  for (uint32_t groups = 1; groups <= kMostGroups; ++groups) {
    for (const uint32_t block_rows : {32, 64, 128}) {
      for (const uint32_t block_slices : {1U, std::min(slices, 2U), slices}) {
        if (block_slices > 2 && block_rows > kMostRowsOfAllSlices) continue;
        if (block_slices < slices && !linear.has_slice_sums(rows)) continue;
        const Plan plan{groups, block_rows, block_slices, 0, slices, rows, 0};
        if (best.groups == 0 || cost(plan) < cost(best)) best = plan;
      }
    }
  }
  return best;
}

template <typename Weights, uint32_t kRows>
void launch_hopper(const Queue& queue, const Linear& linear, Plan plan) {
  const dim3 grid = grid_of(plan, linear.weights);
  const uint32_t stage_bytes = plan.input_bytes() + plan.tiles() * Pieces<Weights>::kBytes;
  plan.stages = std::min(
      {(kMostDynamicShared - kTileAlignment) / stage_bytes, kMostStages, divide_up(linear.weights.chunks(), grid.z)});
  launch_up_to<hopper_gemm<Weights, kRows>, kMostThreads, kMostDynamicShared>(
      queue, grid, (1 + plan.groups) * kWarpgroup, plan.stages * stage_bytes + kTileAlignment,
      Pieces<Weights>::map(linear, plan.tiles()), input_map(linear.input, plan.rows, kRows), args_of(linear), plan);
  if (grid.z > 1) add_slices(queue, linear, plan.rows, grid.z, plan.block_slices == 2, Weights::kUnit);
}

}  // namespace

void hopper_linear(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices) {
  // Only a head is large enough to have one slice.
  if (pass.role == Role::kPrefill || (slices == 1 && pass.rows > 64)) return persistent_linear(queue, linear, pass);
  const Plan plan = best_plan(linear, pass.rows, slices);
  with_policy(linear.weights.format, [&]<typename Weights>(Weights) {
    if constexpr (Weights::kEveryTile) {
      (plan.block_rows == 32   ? launch_hopper<Weights, 32>
       : plan.block_rows == 64 ? launch_hopper<Weights, 64>
                               : launch_hopper<Weights, 128>)(queue, linear, plan);
    }
  });
}

}  // namespace tf::sdk::cuda
