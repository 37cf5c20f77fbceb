#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/media/child.h"
#include "core/media/clip.h"
#include "core/media/clip_probe.h"

namespace tf::core {

// ffprobe and ffmpeg at work on one clip, under one deadline. Everything here throws InputError naming the cause.
class FfmpegClip {
 public:
  FfmpegClip(std::string_view file, const ClipOptions& options, IsCancelled is_cancelled);

  // `entries` is kPacketEntries or kFrameEntries.
  ClipFacts probe(std::string_view entries) const;

  // As stored, but scaled to `size`. Those of the rising `indices` that lie past the clip's end are left out.
  std::vector<Picture> read_frames(std::span<const uint32_t> indices, PictureSize size) const;

 private:
  void run(std::string_view program, const std::vector<std::string>& before_input,
           const std::vector<std::string>& after_input, const std::function<void(std::string_view)>& on_output) const;

  std::string demuxer_;
  Descriptor file_;
  ClipOptions options_;
  ChildLimits limits_;
  IsCancelled is_cancelled_;
};

}  // namespace tf::core
