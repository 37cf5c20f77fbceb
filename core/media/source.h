#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/media/clip.h"
#include "core/media/fetch.h"

namespace tf::core {

// What an `image_url`, a `video_url` or a file's URL holds. Without `fetching`, only a data URL is taken. All of these
// block, and throw InputError naming the cause.

std::string read_picture_file(std::string_view url, const std::optional<FetchOptions>& fetching,
                              const IsCancelled& is_cancelled = {});

// One file, or one for each frame.
std::vector<std::string> read_clip_files(std::string_view url, const std::optional<FetchOptions>& fetching,
                                         const IsCancelled& is_cancelled = {});

// By decode_frames if the files are pictures, else by decode_clip.
Clip decode_clip_files(std::span<const std::string> files, const ClipOptions& options = {},
                       const IsCancelled& is_cancelled = {});

}  // namespace tf::core
