#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tf::core {

struct PictureSize {
  uint32_t width = 0;
  uint32_t height = 0;

  bool operator==(const PictureSize&) const = default;
};

struct Picture {
  PictureSize size;
  uint32_t channels = 3;        // RGB, or RGBA with straight alpha
  std::vector<uint8_t> pixels;  // [height, width, channels]
};

inline Picture blank_picture(PictureSize size, uint32_t channels = 3) {
  return {size, channels, std::vector<uint8_t>(size_t{size.width} * size.height * channels)};
}

enum class Alpha : uint8_t {
  kOverWhite,  // always RGB
  kKeep,       // RGBA if the file has any form of transparency, else RGB
};

struct PictureOptions {
  Alpha alpha = Alpha::kOverWhite;
  bool apply_orientation = true;  // EXIF's
  uint64_t max_pixels = uint64_t{64} << 20;
};

// PNG, JPEG, WebP, GIF, BMP, TIFF, AVIF and HEIC, recognised by content. Both throw InputError naming the cause, and
// refuse a picture past max_pixels from its header.
PictureSize read_picture_size(std::string_view file, const PictureOptions& options = {});
Picture decode_picture(std::string_view file, const PictureOptions& options = {});

std::string encode_png(const Picture& picture);

}  // namespace tf::core
