#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/serving/cache/cache_key.h"
#include "core/serving/lanes/steerer.h"
#include "core/serving/request.h"

namespace tf::core {

class LanguageInstance;

// A request on its way through the scheduler. Rows before its prompt's last token go in pieces and all later rows in
// windows, also when it is replayed after an eviction, since the two arithmetics give different bits. Where
// the plugin's pieces yield no logprobs, a prompt that wants them first goes through windows; its lane then starts
// again.
struct Stream {
  using Clock = std::chrono::steady_clock;

  // An older stream that will save a state for this one, and where. Position 0 is for none.
  struct Lead {
    uint64_t admission = 0;
    uint32_t position = 0;
  };

  explicit Stream(LaneRequest submitted) : request(std::move(submitted)), tokens(std::move(request.prompt)) {
    finish.prompt_tokens = length();
    if (!request.rows.empty() || !request.cache_scope.empty()) {
      keyed_prompt = cache_key(tokens, request.rows, request.cache_scope);
    }
    tokens.insert(tokens.end(), request.begun_reply.begin(), request.begun_reply.end());
    scored = request.begun_scores;
    was_evicted = has_begun();
  }

  uint32_t length() const { return static_cast<uint32_t>(tokens.size()); }
  std::span<const int32_t> prompt() const { return std::span(tokens).first(finish.prompt_tokens); }
  std::span<const int32_t> reply() const { return std::span(tokens).subspan(finish.prompt_tokens); }
  // Whether its client has been given anything.
  bool has_begun() const { return !reply().empty() || scored > 0; }
  // The prompt cache's key for this prompt.
  std::span<const int32_t> key() const { return keyed_prompt.empty() ? prompt() : keyed_prompt; }
  bool lacks_scores() const { return request.on_prompt_logprobs && scored + 1 < finish.prompt_tokens; }
  // In windows.
  bool is_scoring() const { return !scores_in_pieces && lacks_scores(); }
  uint32_t prompt_rows_left() const {
    return !is_scoring() && fed + 1 < finish.prompt_tokens ? finish.prompt_tokens - 1 - fed : 0;
  }
  // To the next of these ascending positions, or else to the end of its pieces.
  uint32_t rows_to(std::span<const uint32_t> points) const {
    const auto next = std::ranges::upper_bound(points, fed);
    return next == points.end() ? prompt_rows_left() : *next - fed;
  }
  bool can_prefill() const { return !ended && !awaits_state && prompt_rows_left() > 0; }
  bool decodes() const { return !ended && prompt_rows_left() == 0; }
  // Rows whose successors are known already: more than none only in a replay, or while scoring.
  uint32_t replay_rows_left() const { return length() - 1 - fed; }
  std::span<const int32_t> next_rows(uint32_t count) const { return std::span(tokens).subspan(fed, count); }

  // After an eviction: the stream's next lane starts at position 0.
  void rewind() {
    fed = 0;
    forget_cache_plans();
    was_evicted = true;
  }
  void forget_cache_plans() {
    awaits_state = false;
    lead.reset();
    snapshot_points.reset();
    awaited_points.clear();
  }

  // A request for no tokens is done once it has its prompt's logprobs.
  void end_if_only_scored() {
    if (!lacks_scores() && length() == max_length) end(FinishReason::kLength);
  }

  void end(FinishReason reason, std::string error = {}) {
    ended = true;
    finish.reason = reason;
    finish.error = std::move(error);
  }

  LaneRequest request;                // less its prompt
  std::vector<int32_t> tokens;        // the prompt, then the reply
  std::vector<int32_t> keyed_prompt;  // only if it has rows or a scope
  std::shared_ptr<std::atomic<bool>> cancelled = std::make_shared<std::atomic<bool>>(false);
  uint32_t max_length = 0;
  uint64_t queued_after = 0;       // this many admissions
  uint32_t scored = 0;             // the prompt's tokens whose logprobs have been given
  std::optional<Steerer> steerer;  // for the next token, from the reply's first window on

  // From another instance: brings the lane that it is given to its state there, and returns that position, or 0.
  std::function<uint32_t(LanguageInstance&, uint32_t lane)> restore;

  // While it has a lane.
  uint32_t lane = 0;
  uint64_t admission = 0;  // counts all streams' admissions, from 1
  uint32_t fed = 0;        // rows that the lane has kept
  uint32_t last_kept = 0;  // of its last window
  uint64_t pages = 0;
  bool scores_in_pieces = false;
  bool awaits_state = false;  // from the disk, from its lead, or for its turn to restore
  std::optional<Lead> lead;   // once it has looked for one
  // Where it saves states, ascending: for later prompts, as chosen at its first piece, and for streams that it leads.
  std::optional<std::vector<uint32_t>> snapshot_points;
  std::vector<uint32_t> awaited_points;

  bool was_evicted = false;
  bool ended = false;
  Finish finish;
  Clock::time_point admitted_at;
  Clock::time_point first_token_at;
  std::optional<Clock::time_point> held_at;  // when the thermal throttle last held it back
};

// The streams that have lanes, in the order of their admission.
using Streams = std::span<const std::unique_ptr<Stream>>;

}  // namespace tf::core
