// Convolutions as implicit GEMMs: by fp32 FMAs, or on tensor cores with each input split into two bf16 terms.
#pragma once

#include <span>
#include <vector>

#include "plugins/idol/ops/terms.h"
#include "plugins/idol/size.h"

namespace tf::idol::cuda {

// The output channels of one block. Weights are padded to it with zeros.
inline constexpr uint32_t kBlockOutputs = 64;
inline constexpr uint32_t kNarrowOutputs = 4;
// A band begins at a multiple of this many rows.
inline constexpr uint32_t kBandRows = 32;

struct ConvShape {
  Window window = Window::kSame;
  uint32_t height = 0;  // of the input
  uint32_t width = 0;
  uint32_t inputs = 0;
  uint32_t outputs = 0;

  TF_HOST_DEVICE uint32_t zoom() const { return window == Window::kUp ? 1 : 0; }
  TF_HOST_DEVICE uint32_t out_height() const { return window == Window::kDown ? height / 2 : height << zoom(); }
  TF_HOST_DEVICE uint32_t out_width() const { return window == Window::kDown ? width / 2 : width << zoom(); }

  // The input pixel at (row, column) from the first window's corner; -1 in the padding.
  TF_HOST_DEVICE int32_t source(uint32_t row, uint32_t column) const {
    const uint32_t before = window == Window::kSame || window == Window::kUp ? 1 : 0;
    const uint32_t y = (row - before) >> zoom();
    const uint32_t x = (column - before) >> zoom();
    return y < height && x < width ? static_cast<int32_t>(y * width + x) : -1;
  }

  // Such outputs, as a picture's three, have a kernel of their own, which is 3x3 and adds no residual.
  bool narrow() const { return outputs % 4 != 0; }
  bool can_split() const { return inputs % kSplitChannels == 0 && !narrow(); }
};

// The output rows of one launch.
struct Band {
  uint32_t first = 0;
  uint32_t rows = 0;
};

// out = conv(input) + bias + residual
struct ConvOutput {
  const float* bias = nullptr;
  const float* residual = nullptr;  // or null; it may be `values`
  float* values = nullptr;
};

struct FmaConv {
  static constexpr const char* kName = "fma_conv";

  ConvShape shape;
  const float* in = nullptr;
  const uint8_t* picture = nullptr;  // in place of `in`: at most 4 channels, read as 2 (byte / 255) - 1
  const float* weights = nullptr;    // from pack_fma_weights()
  ConvOutput out{};
  Band band{};
};

struct SplitConv {
  static constexpr const char* kName = "split_conv";

  ConvShape shape;
  const uint16_t* in = nullptr;       // laid out by conv_terms()
  const uint16_t* weights = nullptr;  // from pack_split_weights()
  ConvOutput out{};
  Summary* summaries = nullptr;  // [outputs, patches()] of the result, or null
  bool hopper = false;
  Band band{};

  static constexpr uint32_t kPatchColumns = 8;
  static constexpr uint32_t kLeastPatchRows = 16;

  TF_HOST_DEVICE uint32_t patch_rows() const {
    return hopper && shape.window != Window::kDown ? 2 * kLeastPatchRows : kLeastPatchRows;
  }
  TF_HOST_DEVICE uint32_t patches_across() const { return divide_up(shape.out_width(), kPatchColumns); }
  TF_HOST_DEVICE uint32_t patches() const { return divide_up(shape.out_height(), patch_rows()) * patches_across(); }
};

// The input channels that the fp32 kernel stages at a time.
TF_HOST_DEVICE constexpr uint32_t fma_channels(uint32_t side) { return side == 1 ? 16 : 4; }
// It sums this many products in a chain, and then the chains in turn. One chain of a wide layer's 4,608 rounds so much
// that published weights, which magnify an error tenfold, miss the gate.
inline constexpr uint32_t kFmaChainTerms = 288;

// `weight` is [outputs, inputs, side, side]. The picture's size plays no part.
size_t fma_weight_count(const ConvShape& shape);
size_t split_weight_count(const ConvShape& shape);
std::vector<float> pack_fma_weights(const ConvShape& shape, std::span<const float> weight);
std::vector<uint16_t> pack_split_weights(const ConvShape& shape, std::span<const float> weight);

void run(const Queue& queue, const FmaConv& op);
void run(const Queue& queue, const SplitConv& op);

}  // namespace tf::idol::cuda
