#include <gtest/gtest.h>

#include <boost/crc.hpp>
#include <cmath>
#include <cstdint>
#include <vector>

#include "sdk/formats/floats.h"
#include "sdk/formats/iq2_grid.h"
#include "sdk/formats/weights.h"

namespace tf::sdk {
namespace {

template <typename T>
const std::byte* bytes_of(const std::vector<T>& values) {
  return reinterpret_cast<const std::byte*>(values.data());
}

std::vector<float> decoded(const Matrix& matrix, uint32_t row) {
  std::vector<float> values(matrix.cols);
  decode_row(matrix, row, values.data());
  return values;
}

// A binary floating-point number, from its definition.
float by_definition(uint32_t bits, int exponent_bits, int mantissa_bits) {
  const int mantissa = static_cast<int>(bits) & ((1 << mantissa_bits) - 1);
  const int exponent = static_cast<int>(bits >> mantissa_bits) & ((1 << exponent_bits) - 1);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int significand = exponent == 0 ? 2 * mantissa : mantissa + (1 << mantissa_bits);
  const float magnitude = std::ldexp(static_cast<float>(significand), exponent - bias - mantissa_bits);
  return (bits >> (exponent_bits + mantissa_bits)) != 0 ? -magnitude : magnitude;
}

TEST(Matrix, ATransposedViewSlicesAndDecodesByItsOwnRows) {
  const std::vector<float> values = {1, 2, 3, 4, 5, 6};
  const Matrix turned = Matrix{"w", Format::kF32, 2, 3, bytes_of(values)}.transposed();
  EXPECT_EQ(decoded(turned, 0), (std::vector<float>{1, 4}));
  EXPECT_EQ(decoded(turned.slice_rows(1, 2), 1), (std::vector<float>{3, 6}));
  EXPECT_ANY_THROW(turned.transposed());
  EXPECT_ANY_THROW((Matrix{"w", Format::kQ8_0, 2, 32}.transposed()));
}

TEST(Vector, ASliceStaysWithinTheValues) {
  const std::vector<float> values = {1, 2, 3};
  const Vector whole{Format::kF32, 3, bytes_of(values)};
  EXPECT_EQ(whole.slice(1, 2).values(), (std::vector<float>{2, 3}));
  EXPECT_ANY_THROW(whole.slice(2, 2));
}

TEST(Floats, EveryNarrowValueWidensAsDefined) {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    if ((bits & 0x7C00) != 0x7C00) {
      ASSERT_EQ(f16_to_float(bits), by_definition(bits, 5, 10)) << bits;
    }
    if ((bits & 0x7F80) != 0x7F80) {
      ASSERT_EQ(bf16_to_float(bits), by_definition(bits, 8, 7)) << bits;
    }
    if (bits < 256 && (bits & 0x7F) != 0x7F) {
      ASSERT_EQ(e4m3_to_float(bits), by_definition(bits, 4, 3)) << bits;
    }
  }
  for (uint32_t bits = 0; bits < 16; ++bits) EXPECT_EQ(kE2m1Values[bits], by_definition(bits, 2, 1));
  EXPECT_EQ(e4m3_to_float(0x7E), 448);
  EXPECT_TRUE(std::isnan(e4m3_to_float(0xFF)));
  EXPECT_TRUE(std::isnan(f16_to_float(0x7C01)));
  EXPECT_EQ(f16_to_float(0xFC00), -INFINITY);
}

void expect_nearest_even(uint16_t (*narrow)(float), float (*widen)(uint16_t), uint16_t largest) {
  for (uint16_t bits = 0; bits < largest; ++bits) {
    const float half_way = widen(bits) + (widen(bits + 1) - widen(bits)) / 2;
    ASSERT_EQ(narrow(-widen(bits)), bits | 0x8000);
    ASSERT_EQ(narrow(std::nextafter(half_way, 0.0F)), bits);
    ASSERT_EQ(narrow(half_way), bits + bits % 2);
    ASSERT_EQ(narrow(std::nextafter(half_way, INFINITY)), bits + 1);
  }
  EXPECT_EQ(widen(narrow(std::numeric_limits<float>::max())), INFINITY);
  EXPECT_TRUE(std::isnan(widen(narrow(std::bit_cast<float>(0x7F800001U)))));
}

TEST(Floats, NarrowingRoundsToNearestEven) {
  expect_nearest_even(float_to_f16, f16_to_float, 0x7BFF);
  expect_nearest_even(float_to_bf16, bf16_to_float, 0x7F7F);
}

TEST(Iq2Grid, IsTheFormatsTable) {
  boost::crc_32_type crc;
  int sum = 0;
  for (uint32_t entry = 0; entry < 256; ++entry) {
    for (uint32_t i = 0; i < 8; ++i) {
      crc.process_byte(iq2_magnitude(entry, i));
      sum += iq2_magnitude(entry, i);
    }
  }
  EXPECT_EQ(sum, 38611);
  EXPECT_EQ(crc.checksum(), 0x9924FF02U);
}

TEST(DecodeRow, PlainFormats) {
  const std::vector<uint16_t> halves = {0, 0, 0x3C00, 0xC000};
  const std::vector<float> floats = {0, 0, 0.1F, -7};
  EXPECT_EQ(decoded({"", Format::kF16, 2, 2, bytes_of(halves)}, 1), (std::vector<float>{1, -2}));
  EXPECT_EQ(decoded({"", Format::kBF16, 2, 2, bytes_of(halves)}, 1), (std::vector<float>{0x1p-7F, -2}));
  EXPECT_EQ(decoded({"", Format::kF32, 2, 2, bytes_of(floats)}, 1), (std::vector<float>{0.1F, -7}));
  EXPECT_EQ((Vector{Format::kF32, 4, bytes_of(floats)}.values()), floats);
}

TEST(DecodeRow, Q8CodesAreSigned) {
  std::vector<uint8_t> blocks(2 * 34);
  blocks[34 + 1] = 0x38;  // 0.5
  blocks[34 + 2] = 0x80;
  blocks[34 + 33] = 0x7F;
  std::vector<float> expected(32);
  expected.front() = -64;
  expected.back() = 63.5F;
  EXPECT_EQ(decoded({"", Format::kQ8_0, 2, 32, bytes_of(blocks)}, 1), expected);
}

TEST(DecodeRow, Iq2TakesItsEighthSignFromParity) {
  std::vector<uint8_t> block(66);
  block[1] = 0x40;          // 2
  block[10 + 1] = 255;      // the second group's second run is 8 25 8 8 25 43 43 43
  block[10 + 4] = 0x80;     // its first value is negative, and so its last
  block[10 + 7] = 3U << 4;  // the group's scale is 2 * 3.5 / 4
  std::vector<float> expected(256, 2 * 0.5F / 4 * 8);
  std::fill_n(&expected[32], 32, 1.75F * 8);
  const std::vector<float> run = {-8, 25, 8, 8, 25, 43, 43, -43};
  for (size_t i = 0; i < 8; ++i) expected[40 + i] = 1.75F * run[i];
  EXPECT_EQ(decoded({"", Format::kIQ2_XXS, 1, 256, bytes_of(block)}, 0), expected);
}

TEST(DecodeRow, Nvfp4HasTheEvenValueInTheLowNibble) {
  std::vector<uint8_t> codes(2 * 16);
  codes[16] = 0xF1;
  codes[24] = 0x05;
  const std::vector<uint8_t> scales = {0, 0, 0x40, 0x30};  // 2 and 0.5
  const std::vector<float> tensor_scale = {10};
  const Matrix matrix{"", Format::kNVFP4, 2, 32, bytes_of(codes), bytes_of(scales), bytes_of(tensor_scale)};
  std::vector<float> expected(32);
  expected[0] = 0.5F * 2 * 10;
  expected[1] = -6 * 2 * 10;
  expected[16] = 3 * 0.5F * 10;
  EXPECT_EQ(decoded(matrix, 1), expected);
  EXPECT_EQ(matrix.stored_bytes(), 32U + 4 + 4);
}

}  // namespace
}  // namespace tf::sdk
