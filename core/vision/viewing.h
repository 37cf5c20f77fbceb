#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/lanes/row_runs.h"
#include "core/media/clip.h"
#include "core/vision/sight.h"

namespace tf::core {

// Throws InputError for more than a request may have, or a kind that the tower does not take.
void check_media(const Sight& sight, const std::vector<Media>& media);

// One request's media on their way to rows. Its calls may block for long, and throw InputError naming the one at fault.
class Viewing {
 public:
  // Reads and measures them, with no work for the tower. Gives up once they have `most_rows` or more.
  Viewing(Sight& sight, std::vector<Media> media, uint64_t most_rows, IsCancelled is_cancelled);

  // One for each. Encoding keeps their text and their totals of rows.
  std::vector<Layout> layouts() const;

  void encode();
  // After `encode`: some of the rows of media `index`, for a prompt's `position`.
  RowRun run(size_t index, uint32_t first_row, uint32_t count, uint32_t position) const;

 private:
  struct Item {
    Media media;
    std::string content = {};  // a hash of the files and of the settings that change their rows
    RowCache::Rows rows = nullptr;
    // Until there are rows.
    std::vector<std::string> files = {};
    std::optional<Clip> clip = {};
    Layout measured = {};
  };

  void read(Item& item);
  void measure(Item& item);
  Encoding make_rows(Item& item);

  Sight& sight_;
  IsCancelled is_cancelled_;
  Places::Place clip_place_;
  uint64_t clip_bytes_ = 0;  // of the frames that are kept for `encode`
  std::vector<Item> items_;
};

}  // namespace tf::core
