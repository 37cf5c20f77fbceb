#include "core/media/clip.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/media/ffmpeg.h"
#include "core/media/pixels.h"

namespace tf::core {
namespace {

uint64_t area_of(PictureSize size) { return uint64_t{size.width} * size.height; }

uint64_t most_pixels_a_frame(size_t frame_count, const ClipOptions& options) {
  return std::max<uint64_t>(options.max_bytes / 3 / frame_count, 1);
}

PictureSize fit_into(PictureSize size, uint64_t pixels) {
  if (area_of(size) <= pixels) return size;
  const double scale = std::sqrt(static_cast<double>(pixels) / static_cast<double>(area_of(size)));
  const uint64_t height = std::clamp<uint64_t>(std::floor(size.height * scale), 1, pixels);
  const uint64_t width = std::clamp<uint64_t>(height * size.width / size.height, 1, pixels / height);
  return {static_cast<uint32_t>(width), static_cast<uint32_t>(height)};
}

// As a player shows it.
PictureSize with_square_pixels(const ClipFacts& facts) {
  const double width = std::round(facts.size.width * facts.pixel_aspect);
  return {static_cast<uint32_t>(std::max(width, 1.0)), facts.size.height};
}

// It has fewer frames than indices if `facts` counted too many.
Clip read_clip(const FfmpegClip& source, const ClipFacts& facts, const ClipOptions& options) {
  Clip clip;
  clip.frame_rate = facts.frame_rate;
  clip.frame_indices = choose_frames(facts.frame_count, facts.frame_rate, options);
  const PictureSize size = fit_into(with_square_pixels(facts), most_pixels_a_frame(clip.frame_indices.size(), options));
  clip.size = upright_size(size, facts.orientation);
  for (Picture& frame : source.read_frames(clip.frame_indices, size)) {
    clip.frames.push_back(make_upright(std::move(frame), facts.orientation).pixels);
  }
  return clip;
}

}  // namespace

std::vector<uint32_t> choose_frames(uint32_t frame_count, double frame_rate, const ClipOptions& options) {
  double wanted = std::min(frame_count, options.max_frames);
  if (frame_rate > 0) {
    // One frame would show no motion.
    wanted = std::min(wanted, std::max(std::floor(frame_count / frame_rate * options.frames_per_second), 2.0));
  }
  if (wanted < 2) return {0};
  // In doubles and in this order: exact arithmetic would choose other frames than numpy.linspace does.
  const double step = (frame_count - 1) / (wanted - 1);
  std::vector<uint32_t> indices(static_cast<size_t>(wanted));
  for (size_t k = 0; k < indices.size(); ++k) indices[k] = static_cast<uint32_t>(static_cast<double>(k) * step);
  indices.back() = frame_count - 1;
  return indices;
}

Clip decode_clip(std::string_view file, const ClipOptions& options, const IsCancelled& is_cancelled) {
  const FfmpegClip source(file, options, is_cancelled);
  // Nearly always a packet is a frame. Where some decode to none, the frames themselves are counted.
  for (const std::string_view entries : {kPacketEntries, kFrameEntries}) {
    Clip clip = read_clip(source, source.probe(entries), options);
    if (clip.frames.size() == clip.frame_indices.size()) return clip;
  }
  throw InputError("the video is damaged: some of its frames cannot be decoded");
}

Clip decode_frames(std::span<const std::string> files, const ClipOptions& options, const IsCancelled& is_cancelled) {
  if (files.empty()) throw InputError("the video has no frames");
  Clip clip;
  clip.frame_indices = choose_frames(static_cast<uint32_t>(files.size()), 0, options);
  const uint64_t most_pixels = most_pixels_a_frame(clip.frame_indices.size(), options);
  PictureSize first_size;
  uint32_t factor = 1;
  for (const uint32_t index : clip.frame_indices) {
    throw_if_cancelled(is_cancelled);
    Picture frame;
    try {
      frame = decode_picture(files[index], {.max_pixels = options.max_pixels});
    } catch (const InputError& error) {
      throw InputError(fmt::format("frame {} of the video: {}", index + 1, error.what()));
    }
    if (index == 0) {
      first_size = frame.size;
      while (area_of(shrunk_size(first_size, factor)) > most_pixels) ++factor;
      clip.size = shrunk_size(first_size, factor);
    } else if (frame.size != first_size) {
      throw InputError(fmt::format("frame {} of the video is {}x{}, but the first is {}x{}", index + 1,
                                   frame.size.width, frame.size.height, first_size.width, first_size.height));
    }
    clip.frames.push_back(shrink(std::move(frame), factor).pixels);
    clip.frames.back().shrink_to_fit();
  }
  return clip;
}

}  // namespace tf::core
