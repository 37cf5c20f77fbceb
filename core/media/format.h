#pragma once

#include <cstdint>
#include <string_view>

namespace tf::core {

// Pictures come first. kHeif is HEIC and AVIF.
enum class FileKind : uint8_t { kPng, kJpeg, kWebp, kBmp, kTiff, kHeif, kGif, kMp4, kMatroska, kPdf, kOther };

struct FileFormat {
  FileKind kind = FileKind::kOther;
  std::string_view name;  // to follow "the file is": "a GIF", "empty"

  bool is_picture() const { return kind <= FileKind::kGif; }
};

// By content. It also knows formats that nothing here reads, so that a refusal can name them.
FileFormat recognise_format(std::string_view file);

}  // namespace tf::core
