#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "abi/vision.h"
#include "core/media/picture.h"
#include "core/util/error.h"

namespace tf::core {

enum class MediaKind : uint8_t { kImage, kVideo };

// "image" or "video", which is also the type of its part in a message that a chat template is given.
constexpr std::string_view name_of(MediaKind kind) { return kind == MediaKind::kImage ? "image" : "video"; }

// A picture or a clip, as a request gives it.
struct Media {
  MediaKind kind = MediaKind::kImage;
  std::string url;   // a data URL, or one to fetch
  std::string name;  // for errors: "'messages[2].content[0]'"
};

// Runs `work`, and puts `name` in front of any InputError.
template <typename Work>
auto naming(const std::string& name, Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError(name + ": " + error.what(), error.code());
  }
}

// `pixels` points at the address of RGB ones, and may be null for measuring.
inline tf_media image_media(PictureSize size, uint32_t max_rows, const uint8_t* const* pixels) {
  return {TF_MEDIA_SIZE, TF_MEDIA_IMAGE, size.width, size.height, 1, max_rows, pixels, nullptr, 0, 0};
}

}  // namespace tf::core
