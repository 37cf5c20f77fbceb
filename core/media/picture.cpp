#include "core/media/picture.h"

#include <utility>

#include "core/media/codecs.h"
#include "core/media/format.h"
#include "core/media/pixels.h"

namespace tf::core {
namespace {

struct Codec {
  PictureHeader (*read_header)(std::string_view);
  Picture (*decode)(std::string_view);
};

Codec codec_for(std::string_view file) {
  const FileFormat format = recognise_format(file);
  switch (format.kind) {
    case FileKind::kJpeg:
      return {read_jpeg_header, decode_jpeg};
    case FileKind::kPng:
      return {read_png_header, decode_png};
    case FileKind::kWebp:
      return {read_webp_header, decode_webp};
    case FileKind::kGif:
      return {read_gif_header, decode_gif};
    case FileKind::kBmp:
      return {read_bmp_header, decode_bmp};
    case FileKind::kTiff:
      return {read_tiff_header, decode_tiff};
    case FileKind::kHeif:
      return {read_heif_header, decode_heif};
    default:
      throw InputError(fmt::format(
          "a picture must be a PNG, JPEG, WebP, GIF, BMP, TIFF, AVIF or HEIC file, and this one is {}", format.name));
  }
}

PictureHeader checked_header(std::string_view file, const PictureOptions& options) {
  PictureHeader header = read_picture_header(file);
  const auto [width, height] = header.size;
  if (width == 0 || height == 0) throw InputError(fmt::format("the picture is {}x{}: it has no pixels", width, height));
  if (uint64_t{width} * height > options.max_pixels) {
    throw InputError(
        fmt::format("the picture is {}x{}, past the limit of {} pixels", width, height, options.max_pixels));
  }
  if (!options.apply_orientation) header.orientation = Orientation::kUpright;
  return header;
}

}  // namespace

PictureHeader read_picture_header(std::string_view file) { return codec_for(file).read_header(file); }

PictureSize read_picture_size(std::string_view file, const PictureOptions& options) {
  const PictureHeader header = checked_header(file, options);
  return upright_size(header.size, header.orientation);
}

Picture decode_picture(std::string_view file, const PictureOptions& options) {
  const PictureHeader header = checked_header(file, options);
  Picture picture = codec_for(file).decode(file);
  if (options.alpha == Alpha::kOverWhite) picture = over_white(std::move(picture));
  return make_upright(std::move(picture), header.orientation);
}

}  // namespace tf::core
