#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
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

// A request on its way through the scheduler. Rows before its prompt's last token go in pieces and all later rows in
// windows, also when it is replayed after an eviction, since the two arithmetics give different bits. Pieces
// yield no logits, so a prompt whose logprobs are wanted first goes through windows; its lane then starts again.
struct Stream {
  using Clock = std::chrono::steady_clock;

  explicit Stream(LaneRequest submitted) : request(std::move(submitted)), tokens(std::move(request.prompt)) {
    finish.prompt_tokens = length();
    if (!request.rows.empty() || !request.cache_scope.empty()) {
      keyed_prompt = cache_key(tokens, request.rows, request.cache_scope);
    }
  }

  uint32_t length() const { return static_cast<uint32_t>(tokens.size()); }
  std::span<const int32_t> prompt() const { return std::span(tokens).first(finish.prompt_tokens); }
  // The prompt cache's key for this prompt.
  std::span<const int32_t> key() const { return keyed_prompt.empty() ? prompt() : keyed_prompt; }
  bool is_scoring() const { return request.on_prompt_logprobs && scored + 1 < finish.prompt_tokens; }
  uint32_t prompt_rows_left() const {
    return !is_scoring() && fed + 1 < finish.prompt_tokens ? finish.prompt_tokens - 1 - fed : 0;
  }
  // Rows whose successors are known already: more than none only in a replay, or while scoring.
  uint32_t replay_rows_left() const { return length() - 1 - fed; }
  std::span<const int32_t> next_rows(uint32_t count) const { return std::span(tokens).subspan(fed, count); }

  // After an eviction: the stream's next lane starts at position 0.
  void rewind() {
    fed = 0;
    snapshot_points.reset();
    was_evicted = true;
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

  // While it has a lane.
  uint32_t lane = 0;
  uint64_t admission = 0;  // counts all streams' admissions, from 1
  uint32_t fed = 0;        // rows that the lane has kept
  uint32_t last_kept = 0;  // of its last window
  uint64_t pages = 0;
  bool awaits_disk = false;
  std::optional<std::vector<uint32_t>> snapshot_points;  // still to come; chosen at its first piece

  bool was_evicted = false;
  bool ended = false;
  Finish finish;
  Clock::time_point admitted_at;
  Clock::time_point first_token_at;
  std::optional<Clock::time_point> held_at;  // when the thermal throttle last held it back
};

}  // namespace tf::core
