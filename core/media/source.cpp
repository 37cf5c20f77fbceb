#include "core/media/source.h"

#include <fmt/core.h>

#include <utility>

#include "core/media/codecs.h"
#include "core/media/data_url.h"
#include "core/media/format.h"
#include "core/util/ascii.h"

namespace tf::core {
namespace {

std::vector<std::string> read_files(std::string_view url, const std::optional<FetchOptions>& fetching,
                                    const IsCancelled& is_cancelled) {
  url = trim_ascii(url);
  if (is_data_url(url)) return decode_data_url(url);
  if (!starts_with_any_case(url, "http://") && !starts_with_any_case(url, "https://")) {
    throw InputError(
        fmt::format("the URL must be a data URL (\"data:image/png;base64,...\"){}", fetching ? " or http(s)" : ""));
  }
  if (!fetching) throw InputError("this server fetches no URLs: send a data URL, or start it with --vision-urls");
  std::vector<std::string> files;
  files.push_back(fetch_url(std::string(url), *fetching, is_cancelled));
  return files;
}

}  // namespace

std::string read_picture_file(std::string_view url, const std::optional<FetchOptions>& fetching,
                              const IsCancelled& is_cancelled) {
  std::vector<std::string> files = read_files(url, fetching, is_cancelled);
  if (files.size() > 1) throw InputError("the data URL holds a list of frames, not one file");
  return std::move(files.front());
}

std::vector<std::string> read_clip_files(std::string_view url, const std::optional<FetchOptions>& fetching,
                                         const IsCancelled& is_cancelled) {
  return read_files(url, fetching, is_cancelled);
}

Clip decode_clip_files(std::span<const std::string> files, const ClipOptions& options,
                       const IsCancelled& is_cancelled) {
  if (files.size() == 1) {
    const FileFormat format = recognise_format(files.front());
    if (!format.is_picture() || format.kind == FileKind::kGif) return decode_clip(files.front(), options, is_cancelled);
    // Its first frame alone would pass for a clip in which nothing moves.
    if (read_picture_header(files.front()).is_animated) {
      throw InputError(
          fmt::format("a video must be an MP4, MOV, WebM or GIF file, and this one is {} animation", format.name));
    }
  }
  return decode_frames(files, options, is_cancelled);
}

}  // namespace tf::core
