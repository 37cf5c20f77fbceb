// A block's tile of an fp32 matrix product. Gradients are fp32, which tensor cores would round.
#pragma once

#include "sdk/cuda/kernel.cuh"

namespace tf::sdk::attention_backward {

// Whether an operand's neighbours in memory are the terms of one sum or belong to neighbouring outputs.
enum class Adjacent { kTerms, kOutputs };

// sums[m, n] += a(m, k) * b(n, k). Each run of kTerms terms is summed in order and then added to the total, so an
// output's bits do not depend on its place in the tile. A thread holds 4 x 4 outputs.
class Tile {
 public:
  static constexpr uint32_t kRows = 32;
  static constexpr uint32_t kColumns = 64;
  static constexpr uint32_t kTerms = 32;
  static constexpr uint32_t kThreads = kRows * kColumns / 16;

  // Rows are padded to spread a term's stores over the banks.
  struct alignas(16) Staged {
    float a[kTerms][kRows + 4];
    float b[kTerms][kColumns + 4];
  };

  // Outputs [first_row, end_row) x [first_column, end_column), or as many of them as a tile holds.
  __device__ Tile(Staged& staged, uint32_t first_row, uint32_t end_row, uint32_t first_column, uint32_t end_column)
      : staged_(staged), rows_{first_row, end_row}, columns_{first_column, end_column} {}

  // The whole block adds the terms [begin, end) for which counts(m, k) holds. The others are skipped rather than
  // multiplied by zero, so that a NaN behind the mask reaches no output.
  template <Adjacent kOfA, Adjacent kOfB, typename A, typename B, typename Counts>
  __device__ void add(uint32_t begin, uint32_t end, A a, B b, Counts counts) {
    for (uint32_t first = begin; first < end; first += kTerms) {
      __syncthreads();
      stage<kOfA, kRows>(staged_.a, rows_, {first, end}, a);
      stage<kOfB, kColumns>(staged_.b, columns_, {first, end}, b);
      __syncthreads();
      float run[4][4] = {};
#pragma unroll 8
      for (uint32_t k = 0; k < kTerms; ++k) {
        const float4 left = cuda::load4(&staged_.a[k][own_row()]);
        const float4 right = cuda::load4(&staged_.b[k][own_column()]);
        const float lefts[4] = {left.x, left.y, left.z, left.w};
        const float rights[4] = {right.x, right.y, right.z, right.w};
#pragma unroll
        for (uint32_t i = 0; i < 16; ++i) {
          float& sum = run[i / 4][i % 4];
          if (counts(rows_.first + own_row() + i / 4, first + k)) sum = fmaf(lefts[i / 4], rights[i % 4], sum);
        }
      }
#pragma unroll
      for (uint32_t i = 0; i < 16; ++i) sums_[i / 4][i % 4] += run[i / 4][i % 4];
    }
  }

  // out[m * stride + n] = factor * sums[m, n]
  __device__ void store(float* out, size_t stride, float factor) const {
#pragma unroll
    for (uint32_t i = 0; i < 16; ++i) {
      const uint32_t row = rows_.first + own_row() + i / 4;
      const uint32_t column = columns_.first + own_column() + i % 4;
      if (row < rows_.end && column < columns_.end) out[row * stride + column] = factor * sums_[i / 4][i % 4];
    }
  }

 private:
  struct Range {
    uint32_t first;
    uint32_t end;
  };

  __device__ static uint32_t own_row() { return threadIdx.x / (kColumns / 4) * 4; }
  __device__ static uint32_t own_column() { return threadIdx.x % (kColumns / 4) * 4; }

  template <Adjacent kAdjacent, uint32_t kOutputs, typename Read>
  __device__ static void stage(float (&to)[kTerms][kOutputs + 4], Range outputs, Range terms, Read read) {
#pragma unroll 8
    for (uint32_t step = 0; step < kTerms * kOutputs / kThreads; ++step) {
      const uint32_t i = step * kThreads + threadIdx.x;
      const uint32_t term = kAdjacent == Adjacent::kTerms ? i % kTerms : i / kOutputs;
      const uint32_t output = kAdjacent == Adjacent::kTerms ? i / kTerms : i % kOutputs;
      const bool present = outputs.first + output < outputs.end && terms.first + term < terms.end;
      to[term][output] = present ? read(outputs.first + output, terms.first + term) : 0.0F;
    }
  }

  Staged& staged_;
  Range rows_;
  Range columns_;
  float sums_[4][4] = {};
};

}  // namespace tf::sdk::attention_backward
