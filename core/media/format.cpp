#include "core/media/format.h"

#include "core/util/ascii.h"

namespace tf::core {
namespace {

using namespace std::string_view_literals;
using enum FileKind;

struct Signature {
  size_t offset;
  std::string_view bytes;
  FileFormat format;
};

// The first that fits counts.
constexpr Signature kSignatures[] = {
    {0, "\x89PNG\r\n\x1a\n", {kPng, "a PNG"}},
    {0, "\xff\xd8\xff", {kJpeg, "a JPEG"}},
    {8, "WEBP", {kWebp, "a WebP"}},
    {0, "GIF8", {kGif, "a GIF"}},
    {0, "\x1a\x45\xdf\xa3", {kMatroska, "a WebM or Matroska video"}},
    {4, "ftypavi", {kHeif, "an AVIF"}},
    {4, "ftyphe", {kHeif, "a HEIC"}},
    {4, "ftypmif1", {kHeif, "a HEIC or AVIF"}},
    {4, "ftypmsf1", {kHeif, "a HEIC or AVIF"}},
    {4, "ftyp", {kMp4, "an MP4 or MOV video"}},
    // QuickTime files need not begin with their type.
    {4, "moov", {kMp4, "a MOV video"}},
    {4, "mdat", {kMp4, "a MOV video"}},
    {4, "wide", {kMp4, "a MOV video"}},
    {4, "free", {kMp4, "a MOV video"}},
    {4, "skip", {kMp4, "a MOV video"}},
    {8, "AVI ", {kOther, "an AVI video"}},
    {0, "OggS", {kOther, "an Ogg stream"}},
    {0, "#EXTM3U", {kOther, "a playlist"}},
    {0, "BM", {kBmp, "a BMP"}},
    {0, "II*\0"sv, {kTiff, "a TIFF"}},
    {0, "MM\0*"sv, {kTiff, "a TIFF"}},
    {0, "II+\0"sv, {kTiff, "a TIFF"}},
    {0, "MM\0+"sv, {kTiff, "a TIFF"}},
    {0, "\xff\x0a", {kOther, "a JPEG XL"}},
    {4, "JXL ", {kOther, "a JPEG XL"}},
    {4, "jP  ", {kOther, "a JPEG 2000"}},
    {0, "%PDF", {kPdf, "a PDF"}},
    {0, "iVBORw0K", {kOther, "still base64 text"}},
    {0, "/9j/", {kOther, "still base64 text"}},
};

}  // namespace

FileFormat recognise_format(std::string_view file) {
  if (file.empty()) return {kOther, "empty"};
  for (const auto& [offset, bytes, format] : kSignatures) {
    if (file.size() > offset && file.substr(offset).starts_with(bytes)) return format;
  }
  const std::string_view text = trim_ascii(file.substr(0, 1024));
  if (text.starts_with("%PDF-")) return {kPdf, "a PDF"};  // a web script may print blank lines first
  if (starts_with_any_case(text, "<!doctype html") || starts_with_any_case(text, "<html")) {
    return {kOther, "an HTML page"};
  }
  if (text.find("<svg") != std::string_view::npos) return {kOther, "an SVG"};
  return {kOther, "in an unknown format"};
}

}  // namespace tf::core
