#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/media/clip.h"
#include "core/models/vision/media_encoder.h"
#include "core/serving/row_runs.h"

namespace tf::core {

// Throws InputError for more than a request may have, or a kind that the tower does not take.
void check_media(const MediaEncoder& media_encoder, const std::vector<Media>& media);

// One request's images and videos: fetches, decodes and encodes them into embedding rows. Calls may block for long, and
// throw an InputError that names the faulty item.
class RequestMedia {
 public:
  // Reads the media and counts their rows, without running the tower. Gives up once they have `most_rows` or more.
  // It shares rows only with requests of the same `cache_scope`.
  RequestMedia(MediaEncoder& media_encoder, std::vector<Media> media, uint64_t most_rows, std::string cache_scope,
               IsCancelled is_cancelled);

  // One for each item. `encode` may regroup its rows, but keeps its text and its row count.
  std::vector<Layout> layouts() const;

  void encode();
  // After `encode`: some of the rows of media `index`, for a prompt's `position`.
  RowRun run(size_t index, uint32_t first_row, uint32_t count, uint32_t position) const;

 private:
  struct Item {
    Media media;
    std::string content = {};  // a hash of the files, the settings that change their rows, and the scope
    RowCache::Rows rows = nullptr;
    // Until there are rows.
    std::vector<std::string> files = {};
    std::optional<Clip> clip = {};
    Layout measured = {};
  };

  void read(Item& item);
  void measure(Item& item);
  Encoding make_rows(Item& item);

  MediaEncoder& media_encoder_;
  std::string cache_scope_;
  IsCancelled is_cancelled_;
  Semaphore::Permit clip_permit_;
  uint64_t clip_bytes_ = 0;  // of the frames that are kept for `encode`
  std::vector<Item> items_;
};

}  // namespace tf::core
