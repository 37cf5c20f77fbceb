#include "plugins/idol/ops/conv/cpu.h"

#include <algorithm>

#include "sdk/cpu/simd.h"

// Highway compiles this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/idol/ops/conv/cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tf::idol::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// So many tiles meet each chain's weights while those are in the L1 cache.
constexpr size_t kBlockPixels = 8 * kTilePixels;

// totals[pixel] += x[pixel] . weights. Six pixels by two vectors make 12 sums, which fit in 16 registers.
template <typename T>
void add_chain(const T* const* x, const T* HWY_RESTRICT weights, size_t terms, size_t outputs,
               T (*HWY_RESTRICT totals)[kPanelOutputs]) {
  const hn::CappedTag<T, kPanelOutputs / 2> d;
  const size_t lanes = hn::Lanes(d);
  for (size_t first = 0; first < outputs; first += 2 * lanes) {
    hn::Vec<decltype(d)> sums[kTilePixels][2];
    TF_UNROLL
    for (auto& pair : sums) pair[0] = pair[1] = hn::Zero(d);
    for (size_t term = 0; term < terms; ++term) {
      const auto low = hn::LoadU(d, weights + term * kPanelOutputs + first);
      const auto high = hn::LoadU(d, weights + term * kPanelOutputs + first + lanes);
      TF_UNROLL
      for (size_t pixel = 0; pixel < kTilePixels; ++pixel) {
        const auto value = hn::Set(d, x[pixel][term]);
        sums[pixel][0] = hn::MulAdd(value, low, sums[pixel][0]);
        sums[pixel][1] = hn::MulAdd(value, high, sums[pixel][1]);
      }
    }
    TF_UNROLL
    for (size_t i = 0; i < 2 * kTilePixels; ++i) {
      T* total = totals[i / 2] + first + i % 2 * lanes;
      hn::StoreU(hn::Add(hn::LoadU(d, total), sums[i / 2][i % 2]), d, total);
    }
  }
}

// For each tap and pixel of a block, the channels that it reads; null for padding, and past the block's end.
template <typename T>
struct Sources {
  Sources(const Convolution<T>& op, Range block) {
    const Size input = op.input.size;
    const uint32_t width = size_after(op.window, input).width;
    const uint32_t side = side_of(op.window);
    for (size_t pixel = block.begin; pixel < block.end; ++pixel) {
      for (uint32_t tap = 0; tap < side * side; ++tap) {
        const int64_t line = source_of(op.window, pixel / width, tap / side, input.height);
        const int64_t column = source_of(op.window, pixel % width, tap % side, input.width);
        if (line >= 0 && column >= 0)
          at[tap][pixel - block.begin] = op.x + (line * input.width + column) * op.input.channels;
      }
    }
  }

  const T* at[9][kBlockPixels] = {};
};

template <typename T>
void convolve_panel(const Convolution<T>& op, Range block, const Sources<T>& sources, size_t first_output) {
  static constexpr T kZeros[kChainTerms] = {};
  const size_t pixels = block.end - block.begin;
  const size_t channels = op.input.channels;
  const size_t taps = size_t{side_of(op.window)} * side_of(op.window);
  const size_t outputs = std::min(kPanelOutputs, op.outputs - first_output);
  const T* weights = op.packed + first_output * taps * channels;
  T totals[kBlockPixels][kPanelOutputs] = {};
  for (size_t tap = 0; tap < taps; ++tap) {
    for (size_t channel = 0; channel < channels; channel += kChainTerms) {
      const size_t terms = std::min(kChainTerms, channels - channel);
      const T* x[kBlockPixels];
      for (size_t i = 0; i < kBlockPixels; ++i) x[i] = sources.at[tap][i] ? sources.at[tap][i] + channel : kZeros;
      for (size_t i = 0; i < pixels; i += kTilePixels) add_chain(x + i, weights, terms, outputs, totals + i);
      weights += terms * kPanelOutputs;
    }
  }
  for (size_t pixel = 0; pixel < pixels; ++pixel) {
    const size_t place = (block.begin + pixel) * op.outputs + first_output;
    T* total = totals[pixel];
    for (size_t i = 0; op.bias != nullptr && i < outputs; ++i) total[i] += op.bias[first_output + i];
    for (size_t i = 0; op.residual != nullptr && i < outputs; ++i) total[i] += op.residual[place + i];
    std::copy_n(total, outputs, op.y + place);
  }
}

template <typename T>
void convolve_blocks(const Convolution<T>& op, Range pixels) {
  for (size_t first = pixels.begin; first < pixels.end; first += kBlockPixels) {
    const Range block{first, std::min(first + kBlockPixels, pixels.end)};
    const Sources<T> sources(op, block);
    for (size_t output = 0; output < op.outputs; output += kPanelOutputs) convolve_panel(op, block, sources, output);
  }
}

void convolve_floats(const Convolution<float>& op, Range pixels) { convolve_blocks(op, pixels); }
void convolve_doubles(const Convolution<double>& op, Range pixels) { convolve_blocks(op, pixels); }
const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace tf::idol::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf::idol::cpu {

HWY_EXPORT(convolve_floats);
HWY_EXPORT(convolve_doubles);
HWY_EXPORT(target_name);

void convolve(const Convolution<float>& op, Range pixels) { HWY_DYNAMIC_DISPATCH(convolve_floats)(op, pixels); }
void convolve(const Convolution<double>& op, Range pixels) { HWY_DYNAMIC_DISPATCH(convolve_doubles)(op, pixels); }
const char* simd_name() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace tf::idol::cpu
#endif
