#include <stb/stb_image.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <memory>

#include "core/media/codecs.h"
#include "core/media/integers.h"

namespace tf::core {
namespace {

constexpr uint32_t kFileHeaderBytes = 14;
constexpr uint32_t kOldestHeaderBytes = 12;  // whose sides have 16 bits

uint32_t field(std::string_view file, uint64_t offset, uint32_t bytes) {
  return integer_at(file, offset, bytes, ByteOrder::kLittle);
}

bool has_oldest_header(std::string_view file) { return field(file, kFileHeaderBytes, 4) == kOldestHeaderBytes; }

}  // namespace

PictureHeader read_bmp_header(std::string_view file) {
  if (file.size() < kFileHeaderBytes + kOldestHeaderBytes) refuse_cut_off("BMP");
  if (has_oldest_header(file)) return {{field(file, 18, 2), field(file, 20, 2)}};
  const int64_t height = static_cast<int32_t>(field(file, 22, 4));  // negative if the top line comes first
  return {{field(file, 18, 4), static_cast<uint32_t>(std::abs(height))}};
}

Picture decode_bmp(std::string_view file) {
  const PictureSize size = read_bmp_header(file).size;
  const uint32_t compression = has_oldest_header(file) ? 0 : field(file, 30, 4);
  if (compression != 0 && compression != 3) refuse_damaged("BMP", "only an uncompressed one is supported");
  // stb_image would take missing bytes for zeros.
  const uint64_t line_bits = uint64_t{size.width} * field(file, has_oldest_header(file) ? 24 : 28, 2);
  if (field(file, 10, 4) + (line_bits + 31) / 32 * 4 * (size.height - 1) + (line_bits + 7) / 8 > file.size()) {
    refuse_cut_off("BMP");
  }
  int width = 0;
  int height = 0;
  int channels = 0;
  const std::unique_ptr<uint8_t, void (*)(void*)> pixels(
      stbi_load_from_memory(reinterpret_cast<const uint8_t*>(file.data()),
                            static_cast<int>(std::min<size_t>(file.size(), INT_MAX)), &width, &height, &channels, 0),
      stbi_image_free);
  if (!pixels || PictureSize{uint32_t(width), uint32_t(height)} != size) refuse_damaged("BMP", "its header is damaged");
  Picture picture = blank_picture(size, channels);
  std::copy_n(pixels.get(), picture.pixels.size(), picture.pixels.begin());
  return picture;
}

}  // namespace tf::core
