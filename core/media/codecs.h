#pragma once

#include <fmt/core.h>

#include <string_view>

#include "core/media/exif.h"
#include "core/media/picture.h"
#include "core/util/error.h"

namespace tf::core {

struct PictureHeader {
  PictureSize size;  // as stored
  Orientation orientation = Orientation::kUpright;
  bool is_animated = false;
};

// A header is read without decoding a pixel. A picture comes as stored, and as RGBA if it has any transparency.
PictureHeader read_picture_header(std::string_view file);
PictureHeader read_jpeg_header(std::string_view file);
PictureHeader read_png_header(std::string_view file);
PictureHeader read_webp_header(std::string_view file);
PictureHeader read_gif_header(std::string_view file);
PictureHeader read_bmp_header(std::string_view file);
PictureHeader read_tiff_header(std::string_view file);
PictureHeader read_heif_header(std::string_view file);
Picture decode_jpeg(std::string_view file);
Picture decode_png(std::string_view file);
Picture decode_webp(std::string_view file);
Picture decode_gif(std::string_view file);
Picture decode_bmp(std::string_view file);
Picture decode_tiff(std::string_view file);
Picture decode_heif(std::string_view file);

[[noreturn]] inline void refuse_cut_off(std::string_view format) {
  throw InputError(fmt::format("the {} file is cut off", format));
}

[[noreturn]] inline void refuse_damaged(std::string_view format, std::string_view cause) {
  throw InputError(fmt::format("the {} file cannot be decoded: {}", format, cause));
}

}  // namespace tf::core
