#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "plugins/radio/ops/resize.h"

namespace tf::radio::cpu {
namespace {

struct Size {
  uint32_t width;
  uint32_t height;
};

// A test pattern of size `from`, as [to.height, to.width, RGB].
std::vector<float> resized(Filter filter, Size from, Size to, uint32_t band_lines) {
  std::vector<uint8_t> source;
  for (uint32_t y = 0; y < from.height; ++y) {
    for (uint32_t x = 0; x < from.width; ++x) {
      for (uint32_t c = 0; c < kChannels; ++c) source.push_back((7 * x + 13 * y + 29 * c + x * y % 17) % 256);
    }
  }
  const size_t line = to.width * kChannels;
  std::vector<float> picture(to.height * line, NAN);
  std::vector<float> storage(band_lines * line);
  for (uint32_t first = 0; first < from.height; first += band_lines) {
    const sdk::cpu::RowSpan band{storage.data(), std::min(band_lines, from.height - first), line, line};
    resize_across(filter, &source[first * from.width * kChannels], from.width, {0, to.width}, band);
    resize_down(filter, band, first, from.height, {picture.data(), to.height, line, line});
  }
  return picture;
}

// The figures are PyTorch's, to the digits given.
TEST(Resize, MatchesPyTorchsAntialiasedBicubic) {
  std::vector<float> picture = resized(Filter::kBicubic, {37, 23}, {640, 448}, 5);
  EXPECT_NEAR(std::ranges::min(picture), -47.73, 0.006);
  EXPECT_NEAR(std::ranges::max(picture), 301.66, 0.006);

  const Preprocessing clip{.mean = {0.48145466F, 0.4578275F, 0.40821073F},
                           .deviation = {0.26862954F, 0.26130258F, 0.27577711F}};
  std::vector<float> x(picture.size());
  take_patch(clip, {picture.data(), 448, 640 * kChannels, 640 * kChannels}, x);
  const auto at = [&](size_t channel, size_t line, size_t column) { return x[(channel * 448 + line) * 640 + column]; };
  EXPECT_NEAR(at(0, 0, 0), -1.8280, 6e-5);
  EXPECT_NEAR(at(1, 100, 200), 0.8302, 6e-5);
  EXPECT_NEAR(at(2, 447, 639), -0.0961, 6e-5);
  EXPECT_NEAR(std::accumulate(x.begin(), x.end(), 0.0) / x.size(), 0.1835, 6e-5);
}

TEST(Resize, DoesNotDependOnTheBands) {
  for (const Filter filter : {Filter::kBicubic, Filter::kBilinear}) {
    for (const uint32_t from : {1, 2, 7, 48, 97, 1000}) {
      for (const uint32_t to : {16, 48, 96, 1600}) {
        const std::vector<float> whole = resized(filter, {5, from}, {3, to}, from);
        for (const uint32_t lines : {1, 3, 16}) {
          ASSERT_TRUE(resized(filter, {5, from}, {3, to}, lines) == whole) << from << " to " << to << " by " << lines;
        }
      }
    }
  }
}

}  // namespace
}  // namespace tf::radio::cpu
