#include "sdk/engine/lane_table.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "sdk/base/refusal.h"

namespace tf::sdk {
namespace {

size_t pages_for(uint64_t tokens) { return (tokens + kPageTokens - 1) / kPageTokens; }

}  // namespace

LaneTable::LaneTable(const tf_generate_config& config, uint32_t prefill_chunk)
    : context_(config.context),
      prefill_chunk_(prefill_chunk),
      lanes_(config.lanes),
      page_count_(static_cast<uint32_t>(config.pool_tokens / kPageTokens)) {
  returned_pages_.reserve(page_count_);
}

void LaneTable::open(uint32_t lane) {
  if (at(lane).state != State::kClosed) refuse_call("lane {} is already open", lane);
  lanes_[lane].state = State::kPrompting;
}

void LaneTable::close(uint32_t lane) noexcept {
  if (lane >= lanes_.size()) return;
  for (const uint32_t page : lanes_[lane].pages) {
    returned_pages_.push_back(page);
    std::ranges::push_heap(returned_pages_, std::greater());
  }
  lanes_[lane] = {};
}

template <typename Request>
size_t LaneTable::check_ready(std::span<const Request* const> requests, uint32_t Request::*rows, const char* kind,
                              std::bitset<kMaxLanes>& seen) {
  size_t pages = 0;
  for (const Request* request : requests) {
    if (opened(request->lane).state == State::kAwaitingKeep) {
      refuse_call("lane {} needs a keep for its last window before the next", request->lane);
    }
    if (seen[request->lane]) refuse_call("lane {} has two {} in one pass", request->lane, kind);
    seen.set(request->lane);
    pages += pages_wanted(request->lane, request->*rows);
  }
  return pages;
}

std::vector<Run> LaneTable::add_pass(std::span<const tf_piece* const> pieces,
                                     std::span<const tf_window* const> windows) {
  for (const tf_piece* piece : pieces) {
    if (opened(piece->lane).state == State::kPrompting) continue;
    refuse_call("lane {} has had a window, and takes no more pieces", piece->lane);
  }
  std::bitset<kMaxLanes> seen;
  const size_t pages = check_ready(windows, &tf_window::rows, "windows", seen);
  check_pool(pages + check_ready(pieces, &tf_piece::rows, "pieces, or a piece and a window,", seen));

  std::vector<Run> runs;
  runs.reserve(pieces.size() + windows.size());
  for (const tf_piece* piece : pieces) {
    runs.push_back(start_run(piece->lane, {piece->tokens, piece->rows}));
    runs.back().piece = piece;
    Lane& lane = lanes_[piece->lane];
    lane.position += piece->rows;
    lane.replay_rows = runs.back().unstored_steps = lane.position % prefill_chunk_;
  }
  for (const tf_window* window : windows) {
    runs.push_back(start_run(window->lane, {window->tokens, window->rows}));
    runs.back().window = window;
    lanes_[window->lane].state = State::kAwaitingKeep;
    lanes_[window->lane].window_rows = window->rows;
  }
  return runs;
}

void LaneTable::keep(uint32_t lane, uint32_t rows) {
  Lane& entry = opened(lane);
  if (entry.state != State::kAwaitingKeep) refuse_call("lane {} has no window to keep rows of", lane);
  if (rows == 0 || rows > entry.window_rows) {
    refuse_call("lane {} can keep 1 to {} rows of its window, not {}", lane, entry.window_rows, rows);
  }
  entry.state = State::kDecoding;
  entry.position += rows;
  entry.replay_rows = rows - 1;
}

std::vector<Run> LaneTable::add_proposals(std::span<const tf_proposal* const> proposals) {
  std::bitset<kMaxLanes> seen;
  check_pool(check_ready(proposals, &tf_proposal::depth, "proposals", seen));
  for (const tf_proposal* proposal : proposals) {
    if (lanes_[proposal->lane].position == 0) refuse_call("lane {} has read nothing to draft from", proposal->lane);
  }
  std::vector<Run> runs;
  runs.reserve(proposals.size());
  for (const tf_proposal* proposal : proposals) {
    runs.push_back({.lane = proposal->lane,
                    .position = lanes_[proposal->lane].position,
                    .tokens = {&proposal->pending, 1},
                    .pages = take_pages(proposal->lane, proposal->depth),
                    .proposal = proposal});
  }
  return runs;
}

Prefix LaneTable::prefix(uint32_t lane) {
  if (opened(lane).state == State::kAwaitingKeep ||
      (lanes_[lane].state == State::kDecoding && lanes_[lane].replay_rows > 0)) {
    refuse_call("lane {} has had a window, and can be saved only after a keep of one row", lane);
  }
  return {lane, lanes_[lane].position, take_pages(lane, 0), lanes_[lane].replay_rows};
}

Prefix LaneTable::skip_to(uint32_t lane, uint32_t position, uint32_t replay_rows) {
  if (opened(lane).state != State::kPrompting || lanes_[lane].position != 0) {
    refuse_call("lane {} has had rows since it was opened, and cannot be restored", lane);
  }
  check_pool(pages_wanted(lane, position));
  lanes_[lane].position = position;
  lanes_[lane].replay_rows = replay_rows;
  // Only a window stores a state between two chunks' edges.
  if (replay_rows != position % prefill_chunk_) lanes_[lane].state = State::kDecoding;
  return prefix(lane);
}

std::vector<uint32_t> LaneTable::hand_over() const {
  std::vector<uint32_t> words;
  for (const Lane& lane : lanes_) {
    if (lane.state == State::kAwaitingKeep) refuse_call("a keep is due, and the lanes cannot be handed over");
    words.insert(words.end(), {static_cast<uint32_t>(lane.state), lane.position, lane.replay_rows,
                               static_cast<uint32_t>(lane.pages.size())});
    words.insert(words.end(), lane.pages.begin(), lane.pages.end());
  }
  return words;
}

void LaneTable::take_over(std::span<const uint32_t> words) {
  if (std::ranges::any_of(lanes_, [](const Lane& lane) { return lane.state != State::kClosed; })) {
    refuse_call("a lane is open, and no others can be taken over");
  }
  const auto next = [&](uint64_t most) {
    if (words.empty() || words.front() > most) refuse_call("the books are not those of an instance like this one");
    return std::exchange(words, words.subspan(1)).front();
  };
  std::vector<Lane> lanes(lanes_.size());
  std::vector<bool> held;
  for (Lane& lane : lanes) {
    lane.state = static_cast<State>(next(static_cast<uint32_t>(State::kDecoding)));
    lane.position = next(context_);
    lane.replay_rows = next(std::min(lane.position, kMaxWindowRows - 1));
    lane.pages.resize(next(page_count_));
    for (uint32_t& page : lane.pages) {
      page = next(page_count_ - 1);
      held.resize(std::max<size_t>(held.size(), page + 1));
      held[page] = true;
    }
  }
  lanes_ = std::move(lanes);
  first_unused_page_ = static_cast<uint32_t>(held.size());
  returned_pages_.clear();
  for (uint32_t page = 0; page < first_unused_page_; ++page) {
    if (!held[page]) returned_pages_.push_back(page);
  }
}

LaneTable::Lane& LaneTable::at(uint32_t lane) {
  if (lane >= lanes_.size()) refuse_call("lane {} is out of range: there are {} lanes", lane, lanes_.size());
  return lanes_[lane];
}

LaneTable::Lane& LaneTable::opened(uint32_t lane) {
  if (at(lane).state == State::kClosed) refuse_call("lane {} is not open", lane);
  return lanes_[lane];
}

size_t LaneTable::pages_wanted(uint32_t lane, uint32_t rows) const {
  const uint64_t end = uint64_t{lanes_[lane].position} + rows;
  if (end > context_) refuse_call("lane {} would reach {} tokens, past the context of {}", lane, end, context_);
  const size_t held = lanes_[lane].pages.size();
  return pages_for(end) > held ? pages_for(end) - held : 0;
}

void LaneTable::check_pool(size_t pages) const {
  const size_t free = returned_pages_.size() + (page_count_ - first_unused_page_);
  if (pages > free) refuse_call("the KV pool has {} of its {} pages free, but {} are needed", free, page_count_, pages);
}

std::span<const uint32_t> LaneTable::take_pages(uint32_t lane, size_t rows) {
  Lane& entry = lanes_[lane];
  const size_t pages = pages_for(entry.position + rows);
  while (entry.pages.size() < pages) {
    if (returned_pages_.empty()) returned_pages_.push_back(first_unused_page_++);
    entry.pages.push_back(returned_pages_.front());
    std::ranges::pop_heap(returned_pages_, std::greater());
    returned_pages_.pop_back();
  }
  return std::span(entry.pages).first(pages);
}

Run LaneTable::start_run(uint32_t lane, std::span<const int32_t> tokens) {
  return {lane, lanes_[lane].position, lanes_[lane].replay_rows, tokens, take_pages(lane, tokens.size())};
}

}  // namespace tf::sdk
