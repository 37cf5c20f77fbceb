// The GEMM of prefills on Hopper. A block stays on its SM and takes one item after another. One warpgroup fetches, also
// across the items' ends, and two unpack weights into registers and multiply. The bits are tiled_gemm's.
#include <algorithm>

#include "sdk/ops/activation.h"
#include "sdk/ops/linear/persistent.cuh"

namespace tf::sdk::cuda {
namespace {

using namespace persistent;

constexpr uint32_t kThreads = 3 * kWarpgroup;
constexpr uint32_t kMostDynamicShared = 219 << 10;  // Control and a format's table take the rest

#if TF_HOPPER_CODE
// Keeps a value in a register, which the compiler would rather work out again for every chunk.
__device__ inline uint32_t held(uint32_t value) {
  asm volatile("" : "+r"(value));
  return value;
}

// One of the two multiplying warpgroups. It has 128 rows of an item's weights, as two sides of 64.
template <typename Weights>
class Multiplier {
 public:
  __device__ Multiplier(const GemmArgs& linear, const Plan& plan, Control& control, const Stages<Weights>& stages,
                        const typename Weights::Table& table, uint32_t index)
      : linear_(linear), plan_(plan), control_(control), table_(table), index_(index) {
    inputs_ = __shfl_sync(kWholeWarp, shared_address(stages.inputs(0)) & 0x3FFFF, 0);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const uint32_t lane = own_pair(side) % 8 * 4 + threadIdx.x % 4;
      const uint32_t tile = shared_address(stages.weights(0)) + own_pair(side) / 8 * Piece::kBytes;
      codes_[side] = held(tile + 16 * lane);
      words_[side] = held(tile + Piece::word_at(lane));
    }
  }

  __device__ __forceinline__ void work() {
    for (;;) {
      control_.ring.await(place_);
      // The lane that will free the stage reads for all.
      Item item{};
      if (threadIdx.x % 32 == 0) item = control_.items[place_.stage];
      const uint32_t rows = __shfl_sync(kWholeWarp, item.task.count, 0);
      const uint32_t first_row = __shfl_sync(kWholeWarp, item.task.first, 0);
      const uint32_t expert = __shfl_sync(kWholeWarp, item.task.expert, 0);
      const uint32_t first_tile =
          __shfl_sync(kWholeWarp, item.first_tile, 0) + (plan_.gated() ? 0 : index_ * kItemTiles / 2);
      if (rows == 0) return;
      if (first_tile < linear_.weights.tiles()) {
        const float scale = linear_.weights.scales[expert];
        multiply_rows({first_row, rows, first_tile * kTileRows, scale, expert});
      } else {
        pass_over();
      }
    }
  }

 private:
  using Stage = Stages<Weights>;
  using Piece = typename Stage::Piece;

  struct Outputs {
    uint32_t first_row;
    uint32_t rows;
    uint32_t first_column;
    float scale;
    uint32_t expert;
  };

  __device__ static uint32_t warp() { return threadIdx.x / 32 % 4; }
  __device__ static uint32_t quad() { return threadIdx.x % 32 / 4; }

  // Which of the item's 128 pairs of weight rows this thread takes on a side. From shared memory it can take any, so a
  // warp takes those whose outputs are neighbours, which for an Operand a tile's are not. Neighbouring quads stay in
  // one tile, and so in different banks.
  __device__ uint32_t own_pair(uint32_t side) const {
    if (plan_.gated()) return 64 * side + 16 * (quad() / 2) + 8 * index_ + 2 * warp() + quad() % 2;
    return 64 * index_ + (gives_operand(linear_.epilogue) ? 16 * (quad() / 4 * 2 + side) + 4 * warp() + quad() % 4
                                                          : 16 * warp() + 8 * side + quad());
  }

  __device__ typename Weights::Share share(uint32_t side, uint32_t chunk) const {
    const uint32_t stage = place_.stage * Stage::kWeightBytes;
    return Piece::share(codes_[side] + stage, words_[side] + stage, chunk);
  }

  __device__ void pass_over() {
    for (uint32_t part = 0; part < Stage::kParts * linear_.weights.chunks(); ++part, place_.advance(plan_.stages)) {
      control_.ring.await(place_);
      __syncwarp();
      control_.ring.release(place_.stage);
    }
  }

  template <uint32_t kRows = kRowStep>
  __device__ __forceinline__ void multiply_rows(const Outputs& outputs) {
    if constexpr (kRows < kMostRows) {
      if (outputs.rows > kRows) return multiply_rows<kRows + kRowStep>(outputs);
    }
    float sums[2][kRows / 2] = {};
    multiply(sums, linear_.weights.chunks());
    if (plan_.gated()) {
      store_gated(sums, outputs);
    } else if (gives_operand(linear_.epilogue)) {
      store_operand(sums, outputs);
    } else {
      store_sums(sums, outputs);
    }
    __syncwarp();  // or the compiler would keep the ring's place for each thread apart
  }

  template <int kSums>
  __device__ __forceinline__ void multiply(float (&sums)[2][kSums], uint32_t chunks) {
    // A group of products must outlast the unpacking of the next. Tall ones do so in twos, which takes fewer registers.
    constexpr int kSidesAtOnce = kSums > 48 ? 1 : 2;
    const uint32_t half_bytes = plan_.height * kHalfChunkBytes;
    pin(sums[0]);
    pin(sums[1]);
#pragma unroll 1
    for (uint32_t chunk = 0; chunk < chunks; ++chunk, place_.advance(plan_.stages)) {
      uint32_t inputs = 0;
      const uint32_t first_stage = place_.stage;
      typename Weights::Share shares[2];
#pragma unroll
      for (int step = 0; step < 8; step += kSidesAtOnce) {
        const int run = step / 2;
        if (step % (8 / Stage::kParts) == 0) {
          if (step > 0) place_.advance(plan_.stages);
          inputs = inputs_ + Stage::kHalves * place_.stage * half_bytes;
          control_.ring.await(place_);
          if (plan_.box_rows == 0) publish_shared_stores();
        }
        uint32_t unpacked[kSidesAtOnce][2][4];
#pragma unroll
        for (int i = 0; i < kSidesAtOnce; ++i) {
          const int side = step % 2 + i;
          if (run % Piece::kRunsLoaded == 0) shares[side] = share(side, chunk);
          Piece::unpack(shares[side], run, table_, plan_.zero, unpacked[i]);
        }
        wgmma_begin();
#pragma unroll
        for (int i = 0; i < 2 * kSidesAtOnce; ++i) {
          const int product = i / kSidesAtOnce;
          wgmma(sums[step % 2 + i % kSidesAtOnce], unpacked[i % kSidesAtOnce][product],
                input_descriptor(inputs, half_bytes, run % (2 * Stage::kHalves), product));
        }
        wgmma_commit();
        if (step + kSidesAtOnce < 8) wgmma_wait<1>();
        if (Stage::kParts == 2 && step == 4) control_.ring.release(first_stage);
      }
      // The other warpgroup fills this gap. Were products in flight from one chunk to the next, ptxas would keep
      // registers for them at every height at once.
      wgmma_wait<0>();
      control_.ring.release(place_.stage);
    }
    pin(sums[0]);
    pin(sums[1]);
  }

  // A thread has two rows of every eight, counted from its first. Only the last kRowStep may lie past the item's.
  __device__ static uint32_t first_own_row() { return threadIdx.x % 4 * 2; }
  __device__ static constexpr uint32_t row_of(int i) { return i / 2 * 8 + i % 2; }
  template <int kSums>
  __device__ static bool is_real(int i, const Outputs& outputs) {
    return row_of(i) + kRowStep < 2 * kSums || first_own_row() + row_of(i) < outputs.rows;
  }
  template <int kSums>
  __device__ static float2 scaled(const float (&sums)[kSums], int i, const Outputs& outputs, float2 old = {}) {
    const float scale = outputs.scale * Weights::kUnit;
    return {fmaf(sums[i / 2 * 4 + i % 2], scale, old.x), fmaf(sums[i / 2 * 4 + i % 2 + 2], scale, old.y)};
  }

  template <int kSums>
  __device__ __forceinline__ void store_operand(const float (&sums)[2][kSums], const Outputs& outputs) const {
    const auto packed = [&](float2 pair) { return operand_pair(linear_.epilogue, pair.x, pair.y); };
    const uint32_t stride = held(linear_.operand.stride);
    uint16_t* to = linear_.operand.row(outputs.first_row + first_own_row()) +
                   (outputs.first_column + 32 * warp() + 8 * (quad() % 4) + 4 * (quad() / 4));
#pragma unroll
    for (int i = 0; i < kSums / 2; to += size_t{stride} * (row_of(i + 1) - row_of(i)), ++i) {
      const uint2 four = {packed(scaled(sums[0], i, outputs)), packed(scaled(sums[1], i, outputs))};
      if (is_real<kSums>(i, outputs)) *reinterpret_cast<uint2*>(to) = four;
    }
  }

  // As activate_rows would make it of the two GEMMs' sums.
  template <int kSums>
  __device__ __forceinline__ void store_gated(const float (&sums)[2][kSums], const Outputs& outputs) const {
    Outputs gates = outputs;
    gates.scale = plan_.gate_scales[outputs.expert];
    const uint32_t stride = held(linear_.operand.stride);
    uint16_t* to = linear_.operand.row(outputs.first_row + first_own_row()) +
                   (outputs.first_column + Operand::place(2 * own_pair(0)));
#pragma unroll
    for (int i = 0; i < kSums / 2; to += size_t{stride} * (row_of(i + 1) - row_of(i)), ++i) {
      const float2 up = scaled(sums[0], i, outputs);
      const float2 gate = scaled(sums[1], i, gates);
      const uint32_t pair =
          pack_bf16(activate(Activation::kSilu, gate.x) * up.x, activate(Activation::kSilu, gate.y) * up.y);
      if (is_real<kSums>(i, outputs)) *reinterpret_cast<uint32_t*>(to) = pair;
    }
  }

  template <int kSums>
  __device__ __forceinline__ void store_sums(const float (&sums)[2][kSums], const Outputs& outputs) const {
    constexpr int kAtOnce = 8;  // rows whose loads are in flight together
    const uint32_t stride = held(linear_.sums.stride);
    float* to =
        linear_.sums.row(outputs.first_row + first_own_row()) + (outputs.first_column + 32 * warp() + 2 * quad());
    const auto pair_at = [&](int i, int side) -> float2& {
      return *reinterpret_cast<float2*>(to + size_t{stride} * row_of(i) + side * kTileRows);
    };
#pragma unroll
    for (int first = 0; first < kSums / 2; first += kAtOnce) {
      float2 old[kAtOnce][2] = {};
#pragma unroll
      for (int i = first; i < min(first + kAtOnce, kSums / 2); ++i) {
        if (linear_.epilogue != Epilogue::kAdd || !is_real<kSums>(i, outputs)) continue;
        old[i - first][0] = pair_at(i, 0);
        old[i - first][1] = pair_at(i, 1);
      }
#pragma unroll
      for (int i = first; i < min(first + kAtOnce, kSums / 2); ++i) {
        if (!is_real<kSums>(i, outputs)) continue;
        pair_at(i, 0) = scaled(sums[0], i, outputs, old[i - first][0]);
        pair_at(i, 1) = scaled(sums[1], i, outputs, old[i - first][1]);
      }
    }
  }

  const GemmArgs& linear_;
  const Plan& plan_;
  Control& control_;
  const typename Weights::Table& table_;
  const uint32_t index_;
  // Addresses in the first stage.
  uint32_t inputs_;
  uint32_t codes_[2];
  uint32_t words_[2];
  Ring::Place place_;
};
#endif

template <typename Weights>
__global__ void __launch_bounds__(kThreads, 1)
    hopper_persistent_gemm(const __grid_constant__ Maps maps, const __grid_constant__ GemmArgs linear,
                           const __grid_constant__ Plan plan) {
#if TF_HOPPER_CODE
  __shared__ typename Weights::Table table;
  __shared__ Control control;
  table.fill();
  if (threadIdx.x == 0) {
    control.ring.init(Feeder<Weights>::arrivals(plan), 2 * kWarpgroup / 32);
    publish_barriers();
  }
  wait_for_inputs();
  release_next_kernel();
  if (plan.listed_tasks > 0) control.experts.list(linear.groups, plan);
  __syncthreads();

  const Stages<Weights> stages{&aligned_shared<std::byte>(), plan};
  const uint32_t role = warpgroup_index();
  if (role == 0) {
    shrink_registers<56>();
    Feeder<Weights>(linear, plan, control, stages).feed(maps);
  } else {
    grow_registers<224>();
    Multiplier<Weights>(linear, plan, control, stages, table, role - 1).work();
  }
#endif
}

// The height whose last wave of items ends first.
uint32_t dense_height(uint32_t rows, uint32_t panels, uint32_t sms, uint32_t tallest) {
  constexpr uint32_t kItemCost = 12;   // in rows: what an item's weights and its ends cost
  constexpr uint32_t kLeastCost = 72;  // a lower wgmma whose weights are in registers is no faster
  const auto cost = [&](uint32_t height) {
    return divide_up(divide_up(rows, height) * panels, sms) * (std::max(height, kLeastCost) + kItemCost);
  };
  uint32_t best = tallest;
  for (uint32_t height = tallest; height > 0; height -= kRowStep) best = cost(height) < cost(best) ? height : best;
  return best;
}

template <typename Weights>
void launch_persistent(const Queue& queue, const Linear& linear, const Linear* gate, const Pass& pass) {
  constexpr uint32_t kRoom = kMostDynamicShared - kTileAlignment;
  constexpr uint32_t kFewestStages = Stages<Weights>::kParts == 2 ? 4 : 3;
  uint32_t tallest = kMostRows;
  while (kFewestStages * Stages<Weights>::bytes(tallest) > kRoom) tallest -= kRowStep;

  const ExpertGroups& groups = linear.groups;
  const bool routed = groups.tasks != nullptr;
  const uint32_t rows = pass.rows * std::max(groups.top_k, 1U);
  const uint32_t sms = card_attribute(cudaDevAttrMultiProcessorCount);
  Plan plan{
      .items_drawn = linear.items_drawn, .rows = rows, .gate_scales = gate != nullptr ? gate->weights.scales : nullptr};
  const uint32_t panels = divide_up(linear.weights.tiles(), plan.panel_tiles());
  if (routed) {
    plan.listed_tasks = groups.most_tasks(pass.rows, pass.role);
    // Lower items leave room for more stages.
    const uint32_t enough = (divide_up(3 * rows / 2 / groups.experts, kRowStep) + 1) * kRowStep;
    plan.height = std::min(enough, tallest);
  } else {
    plan.height = dense_height(rows, panels, sms, tallest);
  }
  plan.stages = std::min(kRoom / Stages<Weights>::bytes(plan.height), kMostStages);
  plan.box_rows = linear.gather ? 0 : routed ? kRowStep : plan.height;

  using Piece = typename Stages<Weights>::Piece;
  const Maps maps{plan.box_rows > 0 ? input_map(linear.input, rows, plan.box_rows) : CUtensorMap{},
                  Piece::map(linear, kItemTiles / 2),
                  gate != nullptr ? Piece::map(*gate, kItemTiles / 2) : CUtensorMap{}};
  const uint32_t most_items = panels * (routed ? rows : divide_up(rows, plan.height));
  launch<hopper_persistent_gemm<Weights>, kThreads, kMostDynamicShared>(queue, std::min(sms, most_items), maps,
                                                                        args_of(linear), plan);
}

}  // namespace

void persistent_linear(const Queue& queue, const Linear& linear, const Pass& pass, const Linear* gate) {
  with_policy(linear.weights.format, [&]<typename Weights>(Weights) {
    if constexpr (Weights::kEveryTile) launch_persistent<Weights>(queue, linear, gate, pass);
  });
}

}  // namespace tf::sdk::cuda
