#pragma once

#include <cmath>

#include "sdk/program/op.h"

// output = gain * (input - mean) / sqrt(variance + epsilon) + bias, row by row. Both kernels work in float64.
struct LayerNorm {
  static constexpr const char* kName = "layer_norm";

  tf::sdk::Rows input;
  const float* gain;  // [width]
  const float* bias;  // [width]
  float epsilon;
  tf::sdk::Operand output;
};

inline void run(const tf::sdk::cpu::Queue& queue, const tf::sdk::Pass& pass, const LayerNorm& op) {
  const uint32_t width = op.input.width;
  queue.pool.for_each(pass.rows, size_t{8} * width, [&](size_t row) {
    const std::span<const float> x = op.input[row];
    double sum = 0;
    for (const float value : x) sum += value;
    const double mean = sum / width;
    double squares = 0;
    for (const float value : x) squares += (value - mean) * (value - mean);
    const double scale = 1 / std::sqrt(squares / width + op.epsilon);
    for (uint32_t i = 0; i < width; ++i) {
      op.output[row][i] = static_cast<float>((x[i] - mean) * scale * op.gain[i] + op.bias[i]);
    }
  });
}

void run(const tf::sdk::cuda::Queue& queue, const tf::sdk::Pass& pass, const LayerNorm& op);
