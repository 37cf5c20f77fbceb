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

// y = weights * input, on tensor cores with fp32 sums.
struct Linear {
  PackedMatrix weights;
  Operand input;
  Epilogue epilogue = Epilogue::kStore;
  Rows sums;
  Operand operand;
  // For a stack of experts: the output has a row for each slot, and so has the input unless `gather` is set.
  ExpertGroups groups;
  bool gather = false;
};

// How many slices a decode product cuts its columns into. With the shape it fixes the order of summation.
uint32_t decode_slices(const Linear& linear);

// For few rows: warps share the columns, so that the card still fills. Experts' tasks must be a round's.
void sliced_linear(const Queue& queue, const Linear& linear, uint32_t rows, uint32_t slices);
// For many rows: one sum from the first column to the last, bit for bit what one slice gives.
void tiled_linear(const Queue& queue, const Linear& linear, uint32_t rows);

// Decode arithmetic has decode_slices() slices, and prompt arithmetic has one.
void run(const Queue& queue, const Pass& pass, const Linear& linear);

}  // namespace tf::sdk::cuda
