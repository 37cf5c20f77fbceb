#include "core/models/vision/request_media.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

#include "core/media/source.h"
#include "core/util/bytes.h"
#include "core/util/sha256.h"

namespace tf::core {
namespace {

// Once a request keeps this much of its clips, it decodes the further ones a second time.
constexpr uint64_t kKeptClipBytes = 256 * kMiB;

tf_media clip_media(const Clip& clip, double pruning_rate, const uint8_t* const* frames) {
  return {TF_MEDIA_SIZE,
          TF_MEDIA_VIDEO,
          clip.size.width,
          clip.size.height,
          static_cast<uint32_t>(clip.frames.size()),
          0,
          frames,
          clip.frame_indices.data(),
          clip.frame_rate,
          pruning_rate};
}

}  // namespace

void check_media(const MediaEncoder& media_encoder, const std::vector<Media>& media) {
  for (const auto& [kind, most] : {std::pair{MediaKind::kImage, media_encoder.options.max_images},
                                   std::pair{MediaKind::kVideo, media_encoder.options.max_videos}}) {
    const auto count = std::ranges::count(media, kind, &Media::kind);
    if (count > 0 && media_encoder.marker(kind).empty())
      throw InputError(fmt::format("this model takes no {}", name_of(kind)));
    if (count > most) {
      throw InputError(fmt::format("the request has {0} {1}{2}, and --vision-max-{1}s allows {3}", count, name_of(kind),
                                   count == 1 ? "" : "s", most));
    }
  }
}

RequestMedia::RequestMedia(MediaEncoder& media_encoder, std::vector<Media> media, uint64_t most_rows,
                           std::string cache_scope, IsCancelled is_cancelled)
    : media_encoder_(media_encoder), cache_scope_(std::move(cache_scope)), is_cancelled_(std::move(is_cancelled)) {
  uint64_t rows = 0;
  for (Media& one : media) {
    throw_if_cancelled(is_cancelled_);
    Item& item = items_.emplace_back(Item{std::move(one)});
    naming(item.media.name, [&] {
      read(item);
      if (!item.rows) measure(item);
    });
    for (const LayoutSpan& span : item.rows ? item.rows->layout : item.measured) rows += span.rows;
    if (rows >= most_rows) {
      throw InputError(fmt::format("the images and videos through {} have {} tokens, which leaves no room for a reply "
                                   "in the context of {} tokens (--vision-image-tokens makes each image smaller)",
                                   item.media.name, rows, most_rows),
                       "context_length_exceeded");
    }
  }
}

std::vector<Layout> RequestMedia::layouts() const {
  std::vector<Layout> layouts;
  layouts.reserve(items_.size());
  for (const Item& item : items_) layouts.push_back(item.rows ? item.rows->layout : item.measured);
  return layouts;
}

// Two threads take turns, so that one picture is decoded while the tower has another.
void RequestMedia::encode() {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < items_.size(); index = next++) {
      Item& item = items_[index];
      const auto make = [&] { return naming(item.media.name, [&] { return make_rows(item); }); };
      try {
        if (!item.rows)
          item.rows = media_encoder_.cache.find_or_make(item.content, media_encoder_.tower.id(), make, is_cancelled_);
      } catch (...) {
        next = items_.size();
        throw;
      }
      item.files.clear();
      item.clip.reset();
    }
  };
  std::future<void> other;
  if (std::ranges::count(items_, nullptr, &Item::rows) > 1) other = std::async(std::launch::async, work);
  work();
  if (other.valid()) other.get();
  clip_permit_.reset();
}

RowRun RequestMedia::run(size_t index, uint32_t first_row, uint32_t count, uint32_t position) const {
  const Item& item = items_[index];
  return {position,
          count,
          media_encoder_.row_width,
          {item.rows, item.rows->rows.get()},
          first_row,
          fmt::format("{} {} {}", item.content, item.rows->checksum, first_row)};
}

void RequestMedia::read(Item& item) {
  const VisionOptions& options = media_encoder_.options;
  const std::string url = std::move(item.media.url);
  std::string summary;
  if (item.media.kind == MediaKind::kImage) {
    item.files.push_back(read_picture_file(url, options.fetching, is_cancelled_));
    summary = fmt::format("image {}", options.image_tokens);
  } else {
    item.files = read_clip_files(url, options.fetching, is_cancelled_);
    summary = fmt::format("video {}", options.pruning_rate);
  }
  for (const std::string& file : item.files) summary += " " + sha256_hex(file);
  if (!cache_scope_.empty()) summary += " for " + cache_scope_;
  item.content = sha256_hex(summary);
  item.rows = media_encoder_.cache.find(item.content, media_encoder_.tower.id());
  if (item.rows) item.files.clear();
}

// Only decoding tells how many frames a clip really has.
void RequestMedia::measure(Item& item) {
  if (item.media.kind == MediaKind::kImage) {
    const PictureSize size = read_picture_size(item.files.front());
    item.measured =
        media_encoder_.tower.measure(image_media(size, media_encoder_.options.image_tokens, nullptr)).layout;
    return;
  }
  if (!clip_permit_) clip_permit_ = media_encoder_.clip_permits.acquire(is_cancelled_);
  Clip clip = decode_clip_files(item.files, {}, is_cancelled_);
  item.measured = media_encoder_.tower.measure(clip_media(clip, media_encoder_.options.pruning_rate, nullptr)).layout;
  if (clip_bytes_ >= kKeptClipBytes) return;
  clip_bytes_ += clip.frames.size() * clip.frames.front().size();
  item.clip = std::move(clip);
}

Encoding RequestMedia::make_rows(Item& item) {
  if (item.media.kind == MediaKind::kImage) {
    const Semaphore::Permit permit = media_encoder_.picture_permits.acquire(is_cancelled_);
    const Picture picture = decode_picture(item.files.front());
    const uint8_t* pixels = picture.pixels.data();
    return media_encoder_.tower.encode(image_media(picture.size, media_encoder_.options.image_tokens, &pixels),
                                       is_cancelled_);
  }
  if (!item.clip) item.clip = decode_clip_files(item.files, {}, is_cancelled_);
  std::vector<const uint8_t*> frames;
  frames.reserve(item.clip->frames.size());
  for (const std::vector<uint8_t>& frame : item.clip->frames) frames.push_back(frame.data());
  return media_encoder_.tower.encode(clip_media(*item.clip, media_encoder_.options.pruning_rate, frames.data()),
                                     is_cancelled_);
}

}  // namespace tf::core
