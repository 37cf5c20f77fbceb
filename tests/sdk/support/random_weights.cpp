#include "tests/sdk/support/random_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "sdk/base/tensors.h"
#include "sdk/formats/floats.h"

namespace tf::sdk::test {
namespace {

template <typename T>
void store(std::byte* at, T value) {
  std::memcpy(at, &value, sizeof(T));
}

// The root mean square of random codes, before their block's F16 scale or their tensor's scale.
float code_rms(Format format) {
  switch (format) {
    case Format::kQ8_0:
    case Format::kIQ4_NL:
      return 74;
    case Format::kIQ2_XXS:
      return 53;
    case Format::kFP8:
    case Format::kBlockFP8:
      return 100;
    case Format::kQ4_0:
      return 4.6F;
    case Format::kQ5_0:
      return 9.2F;
    case Format::kQ4_K:
      return 260;
    case Format::kQ5_K:
      return 530;
    case Format::kQ6_K:
      return 1370;
    default:
      return 4;  // either NVFP4
  }
}

void set_block_scale(Format format, std::byte* block, float scale) {
  store(format == Format::kQ6_K ? block + block_bytes(format) - 2 : block, float_to_f16(scale));
  // Minimums of half the codes' range centre the values on zero.
  if (format == Format::kQ4_K) store(block + 2, float_to_f16(7.5F * scale));
  if (format == Format::kQ5_K) store(block + 2, float_to_f16(15.5F * scale));
}

}  // namespace

Matrix RandomWeights::matrix(Format format, uint32_t rows, uint32_t cols) {
  Matrix matrix{"random", format, rows, cols};
  const size_t count = size_t{rows} * cols;
  const float rms = 1 / std::sqrt(static_cast<float>(cols));
  if (is_plain(format)) {
    matrix.data = plain(format, count, -rms * std::sqrt(3.0F), rms * std::sqrt(3.0F));
    return matrix;
  }

  std::byte* data = noise(rows * row_bytes(format, cols));
  matrix.data = data;
  const size_t blocks = count / block_values(format);
  if (is_grouped(format)) {
    std::vector<float> values(block_values(format));
    const auto is_small = [](float value) { return std::fabs(value) < 8; };
    for (std::byte* block = data; block != data + blocks * block_bytes(format); block += block_bytes(format)) {
      do {
        std::generate_n(block, block_bytes(format), [&] { return static_cast<std::byte>(random_()); });
        decode_row({"", format, 1, block_values(format), block}, 0, values.data());
      } while (!std::ranges::all_of(values, is_small) || std::ranges::max(values) < rms);
    }
    return matrix;
  }
  const float scale = rms / code_rms(format);
  const auto e4m3_scale = [&] { return static_cast<std::byte>(between(0x30, 0x42)); };  // 0.5 to 2.5
  if (format == Format::kNVFP4) {
    std::byte* scales = noise(blocks);
    std::generate_n(scales, blocks, e4m3_scale);
    matrix.block_scales = scales;
  } else if (format == Format::kGgufNVFP4) {
    for (size_t i = 0; i < blocks; ++i) std::generate_n(data + i * block_bytes(format), 4, e4m3_scale);
  } else if (format == Format::kFP8 || format == Format::kBlockFP8) {
    const auto is_nan = [](std::byte code) { return std::isnan(e4m3_to_float(std::to_integer<uint8_t>(code))); };
    std::replace_if(data, data + count, is_nan, std::byte{0});
    if (format == Format::kBlockFP8) {
      matrix.scale_blocks.rows = 4;
      matrix.block_scales =
          plain(Format::kF32, size_t{divide_up(rows, 4)} * divide_up(cols, kFp8BlockSize), 0.5F * scale, 1.5F * scale);
      return matrix;
    }
  } else {
    for (size_t i = 0; i < blocks; ++i) {
      set_block_scale(format, data + i * block_bytes(format), scale * uniform(0.5F, 1.5F));
    }
    return matrix;
  }
  matrix.tensor_scale = plain(Format::kF32, 1, 0.8F * scale, 1.2F * scale);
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
