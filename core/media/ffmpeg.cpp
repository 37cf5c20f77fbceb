#include "core/media/ffmpeg.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/media/format.h"
#include "core/util/ascii.h"
#include "core/util/bytes.h"

namespace tf::core {
namespace {

// By its path and not as a pipe, since an MP4's index may be at its end.
constexpr std::string_view kInput = "file:/proc/self/fd/0";
constexpr uint32_t kThreads = 4;
constexpr double kMostPixelAspect = 8;
constexpr size_t kMaxReportBytes = 64 * kMiB;  // two million frames

constexpr char kCutOff[] = "the video is cut off: its file ends before its last frame";

// Whether it ends inside a block. Its demuxer says nothing of that.
bool is_cut_gif(std::string_view file) {
  const auto byte = [&](size_t at) -> size_t { return at < file.size() ? static_cast<uint8_t>(file[at]) : 0; };
  const auto palette_bytes = [&](size_t flags) { return (byte(flags) & 0x80) != 0 ? 6U << (byte(flags) & 7) : 0; };
  size_t at = 13 + palette_bytes(10);
  while (byte(at) == ',' || byte(at) == '!') {  // a frame, or an extension
    at += byte(at) == ',' ? 11 + palette_bytes(at + 9) : 2;
    while (byte(at) != 0) at += 1 + byte(at);
    ++at;
  }
  return at > file.size();
}

// Left to guess, ffmpeg would also read playlists, which name other files and URLs. These three name none, but for
// QuickTime's references, which are off unless asked for.
std::string demuxer_for(std::string_view file) {
  const FileFormat format = recognise_format(file);
  if (format.kind == FileKind::kMp4) return "mov";
  if (format.kind == FileKind::kMatroska) return "matroska";
  if (format.kind == FileKind::kGif) {
    if (is_cut_gif(file)) throw InputError(kCutOff);
    return "gif";
  }
  throw InputError(fmt::format("a video must be an MP4, MOV, WebM or GIF file, and this one is {}", format.name));
}

// For the select filter. A search tree, as ffmpeg limits the depth of an expression.
std::string is_one_of(std::span<const uint32_t> indices) {
  if (indices.size() == 1) return fmt::format("eq(n,{})", indices.front());
  const size_t half = indices.size() / 2;
  return fmt::format("if(lt(n,{}),{},{})", indices[half], is_one_of(indices.first(half)),
                     is_one_of(indices.subspan(half)));
}

// The first line, without "[mov @ 0x55d0] " or the input's name, and in ASCII, as it may quote the file.
std::string first_complaint(std::string_view errors) {
  std::string_view line = take_until(errors, '\n');
  while (line.starts_with('[')) {
    take_until(line, ']');
    line = trim_ascii(line);
  }
  if (line.starts_with(kInput)) line.remove_prefix(std::min(kInput.size() + 2, line.size()));
  std::string text(line.substr(0, 200));
  std::erase_if(text, [](unsigned char c) { return c < ' ' || c > '~'; });
  return text.empty() ? "the decoder gave no reason" : text;
}

// In the words of the MP4 and Matroska demuxers, which go on with the frames that there are.
bool tells_of_a_cut(std::string_view errors) {
  return errors.find("partial file") != std::string_view::npos ||
         errors.find("File ended prematurely") != std::string_view::npos;
}

}  // namespace

FfmpegClip::FfmpegClip(std::string_view file, const ClipOptions& options, IsCancelled is_cancelled)
    : demuxer_(demuxer_for(file)),
      file_(sealed_file(file)),
      options_(options),
      limits_{std::chrono::steady_clock::now() + options.timeout, options.max_decoder_bytes, kThreads},
      is_cancelled_(std::move(is_cancelled)) {}

ClipFacts FfmpegClip::probe(std::string_view entries) const {
  std::string report;
  run("ffprobe", {},
      {"-select_streams", "V:0", "-show_entries", fmt::format("{}:{}", kStreamEntries, entries), "-of",
       "default=noprint_wrappers=1"},
      [&](std::string_view bytes) {
        report += bytes;
        if (report.size() > kMaxReportBytes) throw InputError("the video has too many frames");
      });
  const ClipFacts facts = read_probe_report(report);
  const auto [width, height] = facts.size;
  if (uint64_t{width} * height > options_.max_pixels) {
    throw InputError(
        fmt::format("the video is {}x{}, past the limit of {} pixels", width, height, options_.max_pixels));
  }
  if (facts.pixel_aspect > kMostPixelAspect || facts.pixel_aspect < 1 / kMostPixelAspect) {
    throw InputError(
        fmt::format("the video's pixels are {:g} times as wide as they are high; the limit is {} either way",
                    facts.pixel_aspect, kMostPixelAspect));
  }
  if (facts.frame_count == 0 || width == 0 || height == 0) {
    throw InputError("the video has no frame that can be decoded: it may be cut off, or hold only sound");
  }
  return facts;
}

std::vector<Picture> FfmpegClip::read_frames(std::span<const uint32_t> indices, PictureSize size) const {
  const size_t frame_bytes = size_t{size.width} * size.height * 3;
  std::vector<Picture> frames;
  const auto take = [&](std::string_view bytes) {
    while (!bytes.empty()) {
      if (frames.empty() || frames.back().pixels.size() == frame_bytes) {
        if (frames.size() == indices.size()) throw InputError("the video gave more frames than were asked for");
        frames.emplace_back().size = size;
        frames.back().pixels.reserve(frame_bytes);
      }
      std::vector<uint8_t>& pixels = frames.back().pixels;
      const size_t count = std::min(bytes.size(), frame_bytes - pixels.size());
      const auto* first = reinterpret_cast<const uint8_t*>(bytes.data());
      pixels.insert(pixels.end(), first, first + count);
      bytes.remove_prefix(count);
    }
  };
  // A recording may change its size midway. Rebuilding the filters would then count the frames from 0 again, and
  // without that only `scale` copes: so it is we who turn the frames.
  run("ffmpeg", {"-nostdin", "-filter_threads", "1", "-noautorotate", "-reinit_filter", "0"},
      {"-map", "0:V:0", "-vf", fmt::format("select='{}',scale={}:{}", is_one_of(indices), size.width, size.height),
       "-fps_mode", "passthrough", "-frames:v", std::to_string(indices.size()), "-threads", "1", "-pix_fmt", "rgb24",
       "-f", "rawvideo", "pipe:1"},
      take);
  if (!frames.empty() && frames.back().pixels.size() < frame_bytes) frames.pop_back();
  return frames;
}

void FfmpegClip::run(std::string_view program, const std::vector<std::string>& before_input,
                     const std::vector<std::string>& after_input,
                     const std::function<void(std::string_view)>& on_output) const {
  const std::optional<std::string> path = find_program(program);
  if (!path) {
    throw InputError(
        fmt::format("the server cannot read video files, as {} is not on its PATH: install ffmpeg there (apt-get "
                    "install ffmpeg), or send JPEG frames as \"data:video/jpeg;base64,FRAME,FRAME,...\"",
                    program));
  }
  // The decoder's own limit is for sizes that change midway. It counts padding, hence the margin.
  std::vector<std::string> command = {*path, "-loglevel", "error", "-threads", std::to_string(kThreads)};
  command.insert(command.end(),
                 {"-max_pixels", std::to_string(std::min<uint64_t>(2 * options_.max_pixels, INT32_MAX))});
  command.insert(command.end(), before_input.begin(), before_input.end());
  command.insert(command.end(), {"-protocol_whitelist", "file", "-f", demuxer_, "-i", std::string(kInput)});
  command.insert(command.end(), after_input.begin(), after_input.end());

  const ChildEnd end = run_child(command, file_, limits_, on_output, is_cancelled_);
  switch (end.kind) {
    case ChildEnd::Kind::kSucceeded:
      if (tells_of_a_cut(end.errors)) throw InputError(kCutOff);
      return;
    case ChildEnd::Kind::kFailed:
      throw InputError(fmt::format("the video cannot be decoded, and may be cut off: {}", first_complaint(end.errors)));
    case ChildEnd::Kind::kCrashed:
      throw InputError(fmt::format("the video crashed its decoder, or needs more than {} to decode",
                                   format_bytes(options_.max_decoder_bytes)));
    case ChildEnd::Kind::kTimedOut:
      throw InputError(fmt::format("the video takes longer than {:g} s to decode",
                                   std::chrono::duration<double>(options_.timeout).count()));
  }
}

}  // namespace tf::core
