#pragma once

#include <cstdint>

#include "sdk/formats/packed.h"
#include "sdk/ops/route/route.h"
#include "sdk/program/op.h"

namespace tf::sdk {

enum class Epilogue : uint8_t {
  kStore,        // sums = y
  kAdd,          // sums += y
  kOperand,      // operand = y
  kReluSquared,  // operand = max(y, 0)^2
};

TF_HOST_DEVICE constexpr bool gives_operand(Epilogue epilogue) {
  return epilogue == Epilogue::kOperand || epilogue == Epilogue::kReluSquared;
}

// On CUDA, GEMMs of one input can run at the same time on one stream, which spares a round the microseconds that a fork
// and a join cost. The leader holds back later kernels until that input exists. A follower, any number of launches
// after it, then need not wait for the kernel ahead before it works.
enum class Overlap : uint8_t { kNone, kLeader, kFollower };

// y = weights * input, with fp32 sums.
struct Linear {
  static constexpr const char* kName = "linear";

  PackedMatrix weights{};
  Operand input{};
  Epilogue epilogue = Epilogue::kStore;
  Rows sums{};
  Operand operand{};
  // For a stack of experts: the output has a row for each slot, and so has the input unless `gather` is set.
  // In a round on CUDA, a GEMM that does not gather must come after one that does, or find its tasks in place.
  ExpertGroups groups{};
  bool gather = false;
  Overlap overlap = Overlap::kNone;
  // GEMMs of this shape that overlap in a round, and so share the card. Each has fewer slices, which moves its bits.
  uint32_t abreast = 1;

  // plan() takes these where they are of use.
  float* slice_sums = nullptr;  // CUDA: [slices, kMaxRoundRows, padded outputs]; without it a block takes all slices
  uint32_t* items_drawn = nullptr;  // CUDA: zero between launches; without it the kernels are the portable ones
  float* gathered = nullptr;        // CPU: the input by slot
  float* addends = nullptr;         // CPU: y, before kAdd adds it

  void plan(StepBuilder& build);
  // A drafter's nodes are more rows than it has room for.
  bool has_slice_sums(uint32_t rows) const { return slice_sums != nullptr && rows <= kMaxRoundRows; }
  // Keeps NaN, which fmaxf would not.
  TF_HOST_DEVICE static float relu_squared(float value) { return value < 0 ? 0 : value * value; }
};

namespace cpu {
void run(const Queue& queue, const Pass& pass, const Linear& linear);
}

namespace cuda {

// Decode arithmetic has decode_slices() slices, and prefill arithmetic has one.
void run(const Queue& queue, const Pass& pass, const Linear& linear);

inline constexpr uint32_t kMostSlices = 8;

// How many slices a decode GEMM cuts its columns into. With the shape it fixes the order of summation. Experts' slices
// are added in order. A dense GEMM's are first added in pairs, which a wide round's block can do for itself.
uint32_t decode_slices(const Linear& linear);
// From how many rows on it pays a round's blocks to share activations. Small weights make too few blocks.
uint32_t fewest_wide_rows(const PackedMatrix& weights, bool hopper);

// The packed formats that Hopper's kernels are compiled for: those of the published safetensors checkpoints.
constexpr bool has_hopper_gemm(Format format) {
  return format == Format::kFP8 || format == Format::kNVFP4 || format == Format::kQ8_0 || format == Format::kIQ2_XXS ||
         format == Format::kBF16;
}

// A round's IQ2_XXS experts have an arithmetic of their own, on the integer tensor cores. A task's inputs must fit a
// block's shared memory.
inline constexpr uint32_t kMostIntegerColumns = 3840;
inline bool sums_integers(const Linear& linear) {
  return linear.groups.top_k > 0 && linear.weights.format == Format::kIQ2_XXS &&
         linear.weights.cols <= kMostIntegerColumns;
}
void integer_linear(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices);

// The three kernels give the same bits for the same slices.
// For few rows: a block's warps share the columns, so that the card still fills. Experts' tasks must be a round's.
void sliced_linear(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices);
// For many rows: a block's warps share the activations. Experts' tasks must be a prefill's.
void tiled_linear(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices);
// The same on Hopper's warpgroups, where has_hopper_gemm().
void hopper_linear(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices);
// What that does with one slice: a block for each SM works through the outputs. For `gate`, see GatedLinear.
void persistent_linear(const Queue& queue, const Linear& linear, const Pass& pass, const Linear* gate = nullptr);
// Ends a GEMM whose slices were summed by different blocks, each a slice or with `paired` a pair.
void add_slices(const Queue& queue, const Linear& linear, uint32_t rows, uint32_t parts, bool paired, float unit);

// A kernel that starts early would crowd all its blocks onto the first SMs to come free. With this much shared memory
// a block, no SM takes more than its share. 0 for weights too small to matter.
uint32_t shared_to_spread(const PackedMatrix& weights, uint32_t blocks);

}  // namespace cuda
}  // namespace tf::sdk
