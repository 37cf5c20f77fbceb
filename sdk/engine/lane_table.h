#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <vector>

#include "sdk/engine/run.h"
#include "sdk/lowering/regions.h"

namespace tf::sdk {

// Where each lane stands and which pages it holds. A call out of order or past a limit throws TF_BAD_ARGUMENT and
// changes nothing.
class LaneTable {
 public:
  LaneTable(const tf_generate_config& config, uint32_t prefill_chunk);

  void open(uint32_t lane);
  // Does nothing for a lane that is not open.
  void close(uint32_t lane) noexcept;
  // A run's pages stay valid until its lane's next call. The pieces' runs come first.
  std::vector<Run> add_pass(std::span<const tf_piece* const> pieces, std::span<const tf_window* const> windows);
  void keep(uint32_t lane, uint32_t rows);
  // Takes pages for the drafts, and moves no lane.
  std::vector<Run> add_proposals(std::span<const tf_proposal* const> proposals);

  // For a lane that has had pieces alone, or whose last keep was of one row.
  Prefix prefix(uint32_t lane);
  // Brings a lane that was just opened to `position`.
  Prefix skip_to(uint32_t lane, uint32_t position, uint32_t replay_rows);

  // All lanes, as words for the next build's `take_over`, whose lanes are all closed.
  std::vector<uint32_t> hand_over() const;
  void take_over(std::span<const uint32_t> words);

 private:
  enum class State : uint8_t { kClosed, kPrompting, kAwaitingKeep, kDecoding };

  struct Lane {
    State state = State::kClosed;
    uint32_t position = 0;  // of its next row or, while a keep is due, of its window's first
    uint32_t window_rows = 0;
    uint32_t replay_rows = 0;
    std::vector<uint32_t> pages;
  };

  Lane& at(uint32_t lane);
  Lane& opened(uint32_t lane);
  size_t pages_wanted(uint32_t lane, uint32_t rows) const;
  void check_pool(size_t pages) const;
  // Returns the pages that they need.
  template <typename Request>
  size_t check_ready(std::span<const Request* const> requests, uint32_t Request::*rows, const char* kind,
                     std::bitset<kMaxLanes>& seen);
  std::span<const uint32_t> take_pages(uint32_t lane, size_t rows);
  Run start_run(uint32_t lane, std::span<const int32_t> tokens);

  uint32_t context_;
  uint32_t prefill_chunk_;
  std::vector<Lane> lanes_;
  // Returned pages go out again first, so that memory never used is never touched.
  // A min-heap. Lowest first keeps a prompt's pages in runs, and each run is one copy of a snapshot.
  std::vector<uint32_t> returned_pages_;
  uint32_t first_unused_page_ = 0;
  uint32_t page_count_;
};

}  // namespace tf::sdk
