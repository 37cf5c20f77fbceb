#pragma once

#include <cstddef>
#include <cstdint>

#include "plugins/idol/size.h"
#include "sdk/cpu/row_span.h"

namespace tf::idol::cpu {

using sdk::cpu::Range;

// Weights lie in panels, [outputs / kPanelOutputs, terms, kPanelOutputs], where a term is a tap and then a channel.
inline constexpr size_t kPanelOutputs = 32;
inline constexpr size_t kTilePixels = 6;
// An output sums this many products of one tap in a chain, and then the chains' sums in turn.
inline constexpr size_t kChainTerms = 128;

constexpr size_t panel_count(size_t outputs) { return (outputs + kPanelOutputs - 1) / kPanelOutputs; }
constexpr size_t packed_values(size_t outputs, size_t terms) { return panel_count(outputs) * kPanelOutputs * terms; }

// Fills those panels from `weight(output, term)`.
template <typename T, typename Weight>
void pack(T* packed, Range panels, size_t outputs, size_t terms, const Weight& weight) {
  packed += panels.begin * terms * kPanelOutputs;
  for (size_t first = panels.begin * kPanelOutputs; first < panels.end * kPanelOutputs; first += kPanelOutputs) {
    for (size_t term = 0; term < terms; ++term) {
      for (size_t i = first; i < first + kPanelOutputs; ++i) *packed++ = i < outputs ? weight(i, term) : 0;
    }
  }
}

// From a checkpoint's [outputs, inputs, side, side].
template <typename T>
void pack_conv(T* packed, Range panels, const float* weight, Window window, size_t inputs, size_t outputs) {
  const size_t taps = size_t{side_of(window)} * side_of(window);
  pack(packed, panels, outputs, taps * inputs,
       [=](size_t output, size_t term) { return weight[(output * inputs + term % inputs) * taps + term / inputs]; });
}

template <typename T>
struct Convolution {
  Window window = Window::kPoint;
  Shape input;
  uint32_t outputs = 0;
  const T* x = nullptr;
  const T* packed = nullptr;
  const T* bias = nullptr;      // optional
  const T* residual = nullptr;  // optional; may be `y`
  T* y = nullptr;
};

// Those pixels of the output, counted line by line. A pixel's bits do not depend on the range.
void convolve(const Convolution<float>& op, Range pixels);
void convolve(const Convolution<double>& op, Range pixels);

const char* simd_name();

}  // namespace tf::idol::cpu
