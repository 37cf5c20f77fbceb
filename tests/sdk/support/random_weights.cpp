#include "tests/sdk/support/random_weights.h"

#include <cmath>
#include <cstring>

#include "sdk/formats/blocks.h"
#include "sdk/formats/floats.h"

namespace tf::sdk::test {
namespace {

template <typename T>
void store(std::byte* at, T value) {
  std::memcpy(at, &value, sizeof(T));
}

// The root mean square of random codes, before their block's or tensor's scale.
constexpr float kQ8Rms = 74;
constexpr float kIq2Rms = 53;
constexpr float kNvfp4Rms = 4;

}  // namespace

Matrix RandomWeights::matrix(Format format, uint32_t rows, uint32_t cols) {
  Matrix matrix{"random", format, rows, cols};
  const size_t count = size_t{rows} * cols;
  const float rms = 1 / std::sqrt(static_cast<float>(cols));
  if (block_values(format) == 1) {
    matrix.data = plain(format, count, -rms * std::sqrt(3.0F), rms * std::sqrt(3.0F));
    return matrix;
  }

  std::byte* data = noise(rows * row_bytes(format, cols));
  matrix.data = data;
  const size_t blocks = count / block_values(format);
  if (format == Format::kNVFP4) {
    std::byte* scales = noise(blocks);
    for (size_t i = 0; i < blocks; ++i) scales[i] = static_cast<std::byte>(between(0x30, 0x42));  // 0.5 to 2.5
    matrix.block_scales = scales;
    matrix.tensor_scale = plain(Format::kF32, 1, 0.8F * rms / kNvfp4Rms, 1.2F * rms / kNvfp4Rms);
    return matrix;
  }
  const float scale = rms / (format == Format::kQ8_0 ? kQ8Rms : kIq2Rms);
  for (size_t i = 0; i < blocks; ++i) {
    store(data + i * row_bytes(format, block_values(format)), float_to_f16(scale * uniform(0.5F, 1.5F)));
  }
  return matrix;
}

Vector RandomWeights::vector(uint32_t size, float low, float high, Format format) {
  return {format, size, plain(format, size, low, high)};
}

std::vector<float> RandomWeights::floats(size_t count, float low, float high) {
  std::vector<float> values(count);
  for (float& value : values) value = uniform(low, high);
  return values;
}

std::vector<int32_t> RandomWeights::tokens(size_t count, uint32_t vocab) {
  std::vector<int32_t> ids(count);
  for (int32_t& id : ids) id = static_cast<int32_t>(between(0, vocab - 1));
  return ids;
}

float RandomWeights::uniform(float low, float high) {
  return low + (high - low) * static_cast<float>(random_() >> 8) * 0x1p-24F;
}

std::byte* RandomWeights::noise(size_t bytes) {
  std::vector<std::byte>& block = storage_.emplace_back(bytes + 1);
  for (std::byte& byte : block) byte = static_cast<std::byte>(random_());
  return block.data() + 1;
}

std::byte* RandomWeights::plain(Format format, size_t count, float low, float high) {
  std::byte* data = storage_.emplace_back(row_bytes(format, count) + 1).data() + 1;
  for (size_t i = 0; i < count; ++i) {
    const float value = uniform(low, high);
    if (format == Format::kF32) {
      store(data + 4 * i, value);
    } else {
      store(data + 2 * i, format == Format::kF16 ? float_to_f16(value) : float_to_bf16(value));
    }
  }
  return data;
}

}  // namespace tf::sdk::test
