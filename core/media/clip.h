#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/media/cancel.h"
#include "core/media/picture.h"

namespace tf::core {

// The frames chosen from a clip, upright.
struct Clip {
  PictureSize size;
  std::vector<std::vector<uint8_t>> frames;  // at least one, each [height, width, RGB]
  std::vector<uint32_t> frame_indices;       // each frame's number in the clip
  double frame_rate = 0;                     // the clip's own; 0 when it is not known
};

struct ClipOptions {
  double frames_per_second = 2;
  uint32_t max_frames = 256;
  // Of all chosen frames together; frames are shrunk to fit. 256 frames of 1280x720 just do.
  uint64_t max_bytes = uint64_t{680} << 20;
  uint64_t max_pixels = uint64_t{8192} * 4320;  // of one frame as it is stored
  uint64_t max_decoder_bytes = uint64_t{4} << 30;
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
};

// Evenly spread, from the first frame to the last, exactly as vLLM chooses them, except that a short clip keeps
// both its ends. With a rate of 0: as many as may be.
std::vector<uint32_t> choose_frames(uint32_t frame_count, double frame_rate, const ClipOptions& options = {});

// Both block, and throw InputError naming the cause.

// MP4, MOV, WebM, Matroska or GIF, recognised by content and decoded by ffmpeg in a confined child process.
Clip decode_clip(std::string_view file, const ClipOptions& options = {}, const IsCancelled& is_cancelled = {});
// Pictures of one size, a frame each.
Clip decode_frames(std::span<const std::string> files, const ClipOptions& options = {},
                   const IsCancelled& is_cancelled = {});

}  // namespace tf::core
