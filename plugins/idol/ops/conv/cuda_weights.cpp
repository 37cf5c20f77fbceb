// Lays weights out in the order in which the convolutions stage them.
#include "plugins/idol/ops/conv/cuda.h"
#include "sdk/formats/floats.h"

namespace tf::idol::cuda {
namespace {

size_t round_up(uint32_t value, uint32_t to) { return size_t{divide_up(value, to)} * to; }
uint32_t taps_of(const ConvShape& shape) { return side_of(shape.window) * side_of(shape.window); }
uint32_t fma_outputs(const ConvShape& shape) { return shape.narrow() ? kNarrowOutputs : kBlockOutputs; }
size_t fma_inputs(const ConvShape& shape) { return round_up(shape.inputs, fma_channels(side_of(shape.window))); }

}  // namespace

size_t fma_weight_count(const ConvShape& shape) {
  return round_up(shape.outputs, fma_outputs(shape)) * fma_inputs(shape) * taps_of(shape);
}

size_t split_weight_count(const ConvShape& shape) {
  return round_up(shape.outputs, kBlockOutputs) * shape.inputs * taps_of(shape);
}

// [block, input, tap, output of the block]
std::vector<float> pack_fma_weights(const ConvShape& shape, std::span<const float> weight) {
  const uint32_t block = fma_outputs(shape);
  const size_t terms = size_t{shape.inputs} * taps_of(shape);
  std::vector<float> packed(fma_weight_count(shape));
  for (size_t output = 0; output < shape.outputs; ++output) {
    float* to = &packed[output / block * fma_inputs(shape) * taps_of(shape) * block + output % block];
    for (size_t term = 0; term < terms; ++term) to[term * block] = weight[output * terms + term];
  }
  return packed;
}

// [block, inputs / 16, tap, half of the 16, row, 8 inputs]. A thread gets rows r and r + 8 of every 16, so those hold
// neighbouring outputs.
std::vector<uint16_t> pack_split_weights(const ConvShape& shape, std::span<const float> weight) {
  const size_t taps = taps_of(shape);
  std::vector<uint16_t> packed(split_weight_count(shape));
  for (size_t output = 0; output < shape.outputs; ++output) {
    const size_t row = output % kBlockOutputs / 16 * 16 + output % 2 * 8 + output % 16 / 2;
    for (size_t input = 0; input < shape.inputs; ++input) {
      const size_t step = (output / kBlockOutputs * shape.inputs + input) / kSplitChannels;
      for (size_t tap = 0; tap < taps; ++tap) {
        const size_t half = (step * taps + tap) * 2 + input / 8 % 2;
        packed[(half * kBlockOutputs + row) * 8 + input % 8] =
            sdk::float_to_bf16(weight[(output * shape.inputs + input) * taps + tap]);
      }
    }
  }
  return packed;
}

}  // namespace tf::idol::cuda
