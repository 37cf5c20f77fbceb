// How hopper_persistent_gemm cuts a GEMM into items, and how its first warpgroup brings their operands to shared
// memory.
#pragma once

#include "sdk/ops/linear/warpgroup.cuh"

namespace tf::sdk::cuda::persistent {

inline constexpr uint32_t kItemTiles = 16;  // of weights
inline constexpr uint32_t kRowStep = 16;    // an item's rows are multiplied in multiples of this
inline constexpr uint32_t kMostRows = 160;  // more sums would leave no registers to unpack weights in
inline constexpr uint32_t kMostStages = 8;

struct Plan {
  uint32_t* items_drawn;
  uint32_t rows;
  uint32_t listed_tasks;  // 0: no experts
  uint32_t height;        // the most rows of an item
  uint32_t stages;
  uint32_t box_rows;  // of the copy engine's loads; 0 where rows are gathered
  uint32_t zero;      // which the compiler cannot know
  // For a GatedLinear, half of an item's tiles are the gate's.
  const float* gate_scales;

  __host__ __device__ bool gated() const { return gate_scales != nullptr; }
  __host__ __device__ uint32_t panel_tiles() const { return gated() ? kItemTiles / 2 : kItemTiles; }
};

// A panel of one matrix, times some rows.
struct Item {
  ExpertTask task;  // no rows: there are no more items
  uint32_t first_tile;
};

// Each expert's slots, cut evenly into as few parts as the plan's height allows.
struct ExpertParts {
  uint32_t first[kMaxExperts];
  uint32_t count[kMaxExperts];
  uint16_t parts_before[kMaxExperts + 1];

  // By the whole block.
  __device__ void list(const ExpertGroups& groups, const Plan& plan) {
    for (uint32_t expert = threadIdx.x; expert < kMaxExperts; expert += blockDim.x) {
      first[expert] = UINT32_MAX;
      count[expert] = 0;
    }
    __syncthreads();
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < plan.listed_tasks; i += blockDim.x) {
      const ExpertTask task = groups.tasks[i];
      if (task.count == 0) continue;
      atomicMin(&first[task.expert], task.first);
      atomicAdd(&count[task.expert], task.count);
    }
    __syncthreads();
    const uint32_t pair = 2 * threadIdx.x;
    const auto parts = [&](uint32_t expert) {
      return expert < kMaxExperts ? divide_up(count[expert], plan.height) : 0;
    };
    const uint32_t before = block_sum_before(parts(pair) + parts(pair + 1));
    if (pair <= kMaxExperts) parts_before[pair] = before;
    if (pair < kMaxExperts) parts_before[pair + 1] = before + parts(pair);
  }

  __device__ ExpertTask part(uint32_t index) const {
    uint32_t expert = 0;
    for (uint32_t stride = kMaxExperts / 2; stride > 0; stride /= 2) {
      if (parts_before[expert + stride] <= index) expert += stride;
    }
    const uint32_t parts = parts_before[expert + 1] - parts_before[expert];
    const uint32_t own = index - parts_before[expert];
    const uint32_t steps = divide_up(count[expert], kRowStep);
    const uint32_t begin = steps * own / parts * kRowStep;
    return {expert, first[expert] + begin, min(steps * (own + 1) / parts * kRowStep, count[expert]) - begin};
  }
};

using Ring = StageRing<kMostStages>;

struct Control {
  Ring ring;
  Item items[kMostStages];  // each by the stage of its first chunk
  uint32_t drawn[2];
  ExpertParts experts;
};

// For the copy engine.
struct Maps {
  CUtensorMap inputs;
  CUtensorMap weights;
  CUtensorMap gates;
};

// A stage is one chunk: its activations as [2 halves, height, 128 bytes], and its tiles of weights. Only two chunks of
// BF16 fit, too few to cover a load's way, so there a stage is half of one.
template <typename Weights>
struct Stages {
  static constexpr uint32_t kParts = Weights::kLoads == 8 ? 2 : 1;
  static constexpr uint32_t kHalves = 2 / kParts;
  using Piece = Pieces<Weights, kParts>;
  static constexpr uint32_t kWeightBytes = kItemTiles * Piece::kBytes;
  __host__ __device__ static constexpr uint32_t bytes(uint32_t height) {
    return kHalves * height * kHalfChunkBytes + kWeightBytes;
  }

  std::byte* memory;
  const Plan& plan;

  __device__ std::byte* inputs(uint32_t stage, uint32_t half = 0) const {
    return memory + (kHalves * stage + half) * plan.height * kHalfChunkBytes;
  }
  __device__ std::byte* weights(uint32_t stage) const { return inputs(plan.stages) + stage * kWeightBytes; }
};

// Blocks draw items from one counter, since experts' items differ in size.
template <typename Weights>
class Feeder {
 public:
  __device__ Feeder(const GemmArgs& linear, const Plan& plan, Control& control, const Stages<Weights>& stages)
      : linear_(linear), plan_(plan), control_(control), stages_(stages) {}

  __device__ static uint32_t arrivals(const Plan& plan) { return kWarps + (plan.box_rows == 0 ? kWarpgroup : 0); }

  __device__ void feed(const Maps& maps) {
    const uint32_t items = row_parts() * panels();
    for (uint32_t index = blockIdx.x, turn = 0; index < items; turn ^= 1) {
      // Every item is followed by one draw, so the last brings the counter back to zero.
      const uint32_t next = threadIdx.x == 0 ? atomicInc(plan_.items_drawn, items - 1) : 0;
      feed(item_at(index), maps);
      if (threadIdx.x == 0) control_.drawn[turn] = next;
      sync_named(1, kWarpgroup);
      index = gridDim.x + control_.drawn[turn];
    }
    Barrier& full = control_.ring.claim(place_);
    if (threadIdx.x == 0) control_.items[place_.stage] = {};
    if (plan_.box_rows == 0) full.arrive_after_copies();
    if (threadIdx.x % 32 == 0) full.arrive();
    wait_for_all_copies();
  }

 private:
  using Stage = Stages<Weights>;
  static constexpr uint32_t kWarps = kWarpgroup / 32;

  __device__ static void wait_for_all_copies() {
    commit_copies();
    wait_for_copies<0>();
  }

  __device__ uint32_t panels() const { return divide_up(linear_.weights.tiles(), plan_.panel_tiles()); }
  __device__ uint32_t row_parts() const {
    return plan_.listed_tasks > 0 ? control_.experts.parts_before[kMaxExperts] : divide_up(plan_.rows, plan_.height);
  }

  // Items that run at the same time share weights and activations, so that most reads of both are answered by L2.
  __device__ Item item_at(uint32_t index) const {
    if (plan_.listed_tasks > 0)
      return {control_.experts.part(index / panels()), index % panels() * plan_.panel_tiles()};
    constexpr uint32_t kBandParts = 8;
    const uint32_t band_first = index / (kBandParts * panels()) * kBandParts;
    const uint32_t band_parts = min(kBandParts, row_parts() - band_first);
    const uint32_t in_band = index - band_first * panels();
    const uint32_t first = (band_first + in_band % band_parts) * plan_.height;
    return {{0, first, min(plan_.height, plan_.rows - first)}, in_band / band_parts * plan_.panel_tiles()};
  }

  // The first two warps take a half of the activations each, and the others half of the tiles. The copy engine cannot
  // gather, so there eight threads copy each row.
  __device__ void feed(const Item& item, const Maps& maps) {
    constexpr uint32_t kParts = Stage::kParts;
    const ExpertTask& task = item.task;
    const uint32_t warp = threadIdx.x / 32;
    const uint32_t lane = threadIdx.x % 32;
    const bool is_gate = warp == 3 && plan_.gated();
    const uint32_t first_tile =
        task.expert * linear_.weights.tiles() + item.first_tile + (warp == 3 && !is_gate ? kItemTiles / 2 : 0);
    const uint32_t boxes = plan_.box_rows > 0 && warp < Stage::kHalves ? divide_up(task.count, plan_.box_rows) : 0;
    const uint32_t bytes = warp >= 2 ? Stage::kWeightBytes / 2 : boxes * plan_.box_rows * kHalfChunkBytes;
    uint32_t sources[kMostRows / kRowStep];
    if (plan_.box_rows == 0) {
#pragma unroll
      for (uint32_t i = 0; i < kMostRows / kRowStep; ++i) {
        sources[i] = input_row(linear_, task, i * kRowStep + threadIdx.x / 8) * (linear_.input.stride / 8);
      }
    }

    const uint32_t parts = kParts * linear_.weights.chunks();
#pragma unroll 1
    for (uint32_t part = 0; part < parts; ++part, place_.advance(plan_.stages)) {
      Barrier& full = control_.ring.claim(place_);
      if (threadIdx.x == 0 && part == 0) control_.items[place_.stage] = item;
      if (lane == 0) full.arrive_expecting(bytes);
      if (lane == 0 && warp >= 2) {
        Stage::Piece::fetch(stages_.weights(place_.stage) + warp % 2 * Stage::kWeightBytes / 2,
                            is_gate ? maps.gates : maps.weights, first_tile, part / kParts, part % kParts, full);
      }
      if (lane < boxes) {
        load_box(stages_.inputs(place_.stage, warp) + lane * plan_.box_rows * kHalfChunkBytes, maps.inputs, full,
                 (part * Stage::kHalves + warp) * kChunk / 2, task.first + lane * plan_.box_rows);
      }
      if (plan_.box_rows == 0) {
        gather_inputs(sources, task.count, part * Stage::kHalves);
        full.arrive_after_copies();
      }
    }
    if (linear_.epilogue == Epilogue::kAdd) call_sums_to_l2(item);
  }

  // The multipliers are a few chunks behind, and will wait for these with the tensor cores idle.
  __device__ void call_sums_to_l2(const Item& item) const {
    const uint32_t column = item.first_tile * kTileRows + threadIdx.x % 8 * 32;
    if (column >= linear_.sums.stride) return;
#pragma unroll 1
    for (uint32_t row = threadIdx.x / 8; row < item.task.count; row += kWarpgroup / 8)
      prefetch_l2(linear_.sums.row(item.task.first + row) + column);
  }

  __device__ void gather_inputs(const uint32_t (&sources)[kMostRows / kRowStep], uint32_t rows,
                                uint32_t first_half) const {
    const uint32_t row = threadIdx.x / 8;
    const uint32_t swizzled = row * kHalfChunkBytes + (threadIdx.x ^ row) % 8 * 16;
    const uint4* from = reinterpret_cast<const uint4*>(linear_.input.data) + first_half * 8 + threadIdx.x % 8;
#pragma unroll
    for (uint32_t i = 0; i < kMostRows / kRowStep; ++i) {
      if (i * kRowStep + row >= rows) break;
#pragma unroll
      for (uint32_t half = 0; half < Stage::kHalves; ++half) {
        copy_async(stages_.inputs(place_.stage, half) + swizzled + i * kRowStep * kHalfChunkBytes,
                   from + sources[i] + 8 * half);
      }
    }
  }

  const GemmArgs& linear_;
  const Plan& plan_;
  Control& control_;
  const Stage stages_;
  Ring::Place place_;
};

}  // namespace tf::sdk::cuda::persistent
