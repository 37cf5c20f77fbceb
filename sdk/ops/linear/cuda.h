#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/formats/packed.h"
#include "sdk/ops/route/cuda.h"

namespace tf::sdk::cuda {

enum class Epilogue : uint8_t {
  kStore,        // sums = y
  kAdd,          // sums += y
  kOperand,      // operand = y
  kReluSquared,  // operand = max(y, 0)^2
};

// Products of one input can run at the same time on one stream, which spares a round the microseconds that a fork and a
// join cost. The leader holds back later kernels until that input exists. A follower, any number of launches after it,
// then need not wait for the kernel ahead before it works.
enum class Company : uint8_t { kNone, kLeader, kFollower };

// y = weights * input, on tensor cores with fp32 sums.
struct Linear {
  PackedMatrix weights;
  Operand input;
  Epilogue epilogue = Epilogue::kStore;
  Rows sums;
  Operand operand;
  // For a stack of experts: the output has a row for each slot, and so has the input unless `gather` is set.
  // In a round, a product that does not gather must follow one that does, or find its tasks in place.
  ExpertGroups groups;
  bool gather = false;
  Company company = Company::kNone;
  float* slice_sums = nullptr;  // [slice_sum_count()]; without it a round's product stays narrow
};

inline constexpr uint32_t kMostSlices = 8;

// How many slices a decode product cuts its columns into. With the shape it fixes the order of summation.
uint32_t decode_slices(const Linear& linear);

// How many floats Linear::slice_sums needs; 0 if it is of no use.
size_t slice_sum_count(const Linear& linear);

// The three kernels give the same bits for the same slices.
// For few rows: a block's warps share the columns, so that the card still fills. Experts' tasks must be a round's.
void sliced_linear(const Queue& queue, const Linear& linear, uint32_t rows, uint32_t slices);
// For many rows: a block's warps share the activations. Experts' tasks must be a prompt's.
void tiled_linear(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices);
// The same on Hopper's warpgroups, where has_hopper_product().
void hopper_linear(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices);
// Ends a product whose slices were summed by different blocks.
void add_slices(const Queue& queue, const Linear& linear, uint32_t rows, uint32_t slices, float unit);

// A kernel that starts early would crowd all its blocks onto the first SMs to come free. With this much shared memory
// a block, no SM takes more than its share. 0 for weights too small to matter.
uint32_t shared_to_spread(const PackedMatrix& weights, uint32_t blocks);

// Decode arithmetic has decode_slices() slices, and prompt arithmetic has one.
void run(const Queue& queue, const Pass& pass, const Linear& linear);

}  // namespace tf::sdk::cuda
