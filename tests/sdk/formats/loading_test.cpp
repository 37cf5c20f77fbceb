#include "sdk/formats/loading.h"

#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "sdk/error.h"
#include "sdk/formats/floats.h"

namespace tf::sdk {
namespace {

using Parts = std::vector<std::pair<const void*, uint64_t>>;

tf_device device_noting(Parts& released) {
  tf_device device{};
  device.size = TF_DEVICE_SIZE;
  device.host = &released;
  device.read_weights = [](const tf_device*, const void* from, uint64_t bytes, void* to, tf_error*) -> tf_status {
    std::memcpy(to, from, bytes);
    return TF_OK;
  };
  device.release_weights = [](const tf_device* self, const void* from, uint64_t bytes) {
    static_cast<Parts*>(self->host)->emplace_back(from, bytes);
  };
  return device;
}

TEST(Loading, RowsAreCopiedWithTheirScalesAndReleasedIfTheHostCan) {
  std::vector<std::byte> stored(3 * 16 + 3 * 2);
  for (size_t i = 0; i < stored.size(); ++i) stored[i] = static_cast<std::byte>(i);
  const Matrix matrix{"up", Format::kNVFP4, 3, 32, stored.data(), &stored[48]};
  std::vector<std::byte> wanted(&stored[16], &stored[48]);
  wanted.insert(wanted.end(), stored.begin() + 50, stored.end());
  for (const uint32_t size : {TF_DEVICE_SIZE, TF_SIZE_THROUGH(tf_device, progress)}) {
    Parts released;
    tf_device device = device_noting(released);
    device.size = size;
    std::vector<std::byte> copy(wanted.size());
    EXPECT_EQ(take_rows(device, matrix, 1, 2, copy.data()), wanted.size());
    EXPECT_EQ(copy, wanted);
    EXPECT_EQ(released, size == TF_DEVICE_SIZE ? (Parts{{&stored[16], 32}, {&stored[50], 4}}) : Parts{});
  }
}

TEST(Loading, EachRowOfASliceGetsTheScalesOfItsFp8Blocks) {
  constexpr uint32_t kCols = 131;
  std::vector<std::byte> codes(size_t{300} * kCols);
  std::array<uint16_t, 6> scales{};
  for (size_t i = 0; i < scales.size(); ++i) scales[i] = float_to_bf16(static_cast<float>(i + 1));
  Matrix whole{"up", Format::kBlockFP8, 300, kCols, codes.data(), reinterpret_cast<const std::byte*>(scales.data())};
  whole.scale_format = Format::kBF16;
  whole.scale_blocks = {128, 128};
  const Matrix matrix = whole.slice_rows(200, 100);
  Parts released;
  const tf_device device = device_noting(released);
  std::vector<std::byte> copy(2 * taken_row_bytes(matrix));
  EXPECT_EQ(take_rows(device, matrix, 55, 2, copy.data()), 2 * kCols + 8);
  EXPECT_EQ((load_unaligned<std::array<float, 4>>(&copy[size_t{2} * kCols])), (std::array<float, 4>{3, 4, 5, 6}));
  codes.back() = std::byte{0x7F};
  EXPECT_THROW(take_rows(device, matrix, 99, 1, copy.data()), Error);
}

TEST(Loading, ATransposedMatrixGivesItsRows) {
  const std::array<uint16_t, 12> stored{0, 1, 2, 3, 10, 11, 12, 13, 20, 21, 22, 23};
  const Matrix whole{"up", Format::kBF16, 3, 4, reinterpret_cast<const std::byte*>(stored.data())};
  Parts released;
  std::array<uint16_t, 6> rows{};
  auto* to = reinterpret_cast<std::byte*>(rows.data());
  EXPECT_EQ(take_rows(device_noting(released), whole.transposed().slice_rows(1, 3), 1, 2, to), sizeof(rows));
  EXPECT_EQ(rows, (std::array<uint16_t, 6>{2, 12, 22, 3, 13, 23}));
}

TEST(Loading, ATensorsScaleMayBeNarrowOrADivisor) {
  const uint16_t four = float_to_bf16(4);
  Matrix matrix;
  matrix.tensor_scale = reinterpret_cast<const std::byte*>(&four);
  matrix.scale_format = Format::kBF16;
  Parts released;
  EXPECT_EQ(take_scale(device_noting(released), matrix), 4);
  EXPECT_EQ(released, (Parts{{&four, 2}}));
  matrix.scale_divides = true;
  EXPECT_EQ(take_scale(device_noting(released), matrix), 0.25F);
}

TEST(Loading, OnlyTheNanCodesAreRefusedAtAnyPlace) {
  Parts released;
  const tf_device device = device_noting(released);
  for (uint32_t code = 0; code < 256; ++code) {
    for (size_t place = 0; place < 19; ++place) {
      std::vector<std::byte> codes(19, std::byte{0xFE});
      codes[place] = static_cast<std::byte>(code);
      std::vector<std::byte> copy(codes.size());
      const Matrix matrix{"up", Format::kFP8, 1, 19, codes.data()};
      if ((code & 0x7F) == 0x7F) {
        EXPECT_THROW(take_rows(device, matrix, 0, 1, copy.data()), Error);
      } else {
        EXPECT_NO_THROW(take_rows(device, matrix, 0, 1, copy.data()));
      }
    }
  }
}

}  // namespace
}  // namespace tf::sdk
