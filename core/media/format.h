#pragma once

#include <cstdint>
#include <string_view>

namespace tf::core {

enum class FileKind : uint8_t { kPng, kJpeg, kWebp, kGif, kMp4, kMatroska, kOther };

struct FileFormat {
  FileKind kind = FileKind::kOther;
  std::string_view name;  // to follow "the file is": "a GIF", "empty"

  bool is_picture() const { return kind == FileKind::kPng || kind == FileKind::kJpeg || kind == FileKind::kWebp; }
};

// By content. It also knows formats that nothing here reads, so that a refusal can name them.
FileFormat recognise_format(std::string_view file);

}  // namespace tf::core
