#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/device/sampler.h"
#include "core/serving/row_runs.h"
#include "core/text/guide.h"

namespace tf::core {

// Presence and frequency count the reply's tokens, and repetition the prompt's as well.
struct Penalties {
  float presence = 0;    // taken once from the logit of a token that has come
  float frequency = 0;   // taken each time that it has
  float repetition = 1;  // divides such a token's logit, or multiplies it if it is negative
};

struct LogitBias {
  int32_t token = 0;
  float bias = 0;
};

inline constexpr uint32_t kMaxTopLogprobs = 20;

enum class FinishReason {
  kEos,        // an end-of-sequence token
  kStopped,    // on_token asked for it
  kLength,     // max_tokens, or the end of the context
  kCancelled,  // by its handle, or because the model is being unloaded
  kFailed,
};

struct Finish {
  FinishReason reason = FinishReason::kFailed;
  std::string error;  // for kFailed
  uint32_t prompt_tokens = 0;
  uint32_t cached_tokens = 0;   // of those, the ones that came from the prompt cache
  std::vector<int32_t> tokens;  // all that on_token was given
  // Seconds; 0 for a reply with no token.
  double time_to_first_token = 0;  // from LaneRequest::arrival
  double prefill_seconds = 0;      // from getting a lane to the first token
  double decode_seconds = 0;       // from the first token to the last
  double heat_wait_seconds = 0;    // of prefill_seconds, those spent thermally throttled
  uint64_t admitted_ahead = 0;     // the requests that got a lane while it waited for its first
  uint32_t rounds = 0;
  uint32_t drafted = 0;
  uint32_t accepted = 0;
};

// How many of a prompt's leading tokens later prompts are likely to start with; 0 where that is not known.
struct SharedPrefixes {
  uint32_t next_turn = 0;  // the same chat, one turn on
  uint32_t edit = 0;       // the same chat with another last question
  uint32_t system = 0;     // another chat with the same system block
};

// From a prompt and its reply, the tokens that the prompt after them is expected to start with.
using NextPrompt = std::function<std::vector<int32_t>(std::span<const int32_t>)>;

// A request in token ids, as the scheduler takes it. The callbacks run on the model thread, between rounds, so they
// must be quick. They may submit and cancel.
struct LaneRequest {
  std::vector<int32_t> prompt;
  RowRuns rows;  // within the prompt
  // For a reply that an earlier worker began: its tokens, which are replayed and did not end it, and how many of the
  // prompt's logprobs were given. The callbacks go on from there.
  std::vector<int32_t> begun_reply;
  uint32_t begun_scores = 0;
  uint64_t id = 0;  // the submitter's name for it
  Sampling sampling;
  Penalties penalties;
  // Both optional, and shared by a group's requests. Each token has at most one bias.
  std::shared_ptr<const std::vector<LogitBias>> logit_bias;
  std::shared_ptr<const Guide> guide;
  uint32_t top_logprobs = 0;
  std::optional<uint32_t> max_tokens;  // by default, all that is left of the context
  bool ignore_eos = false;
  bool allow_drafts = true;
  uint32_t draft_depth = 0;  // for measuring: this many drafts every round, whether they pay or not
  SharedPrefixes shared;
  bool use_cache = true;    // false: neither resume a kept state nor leave one
  std::string cache_scope;  // it shares kept states only with requests of the same scope
  // Clients take turns at the lanes, and so do a client's groups: see FairQueue.
  std::string client;
  uint64_t group = 0;  // the same for the choices of one call; 0 for a request on its own
  std::chrono::steady_clock::time_point arrival = std::chrono::steady_clock::now();
  // Each token of the reply, in order; `is_eos` marks one that ends it and is no part of its text (never under
  // ignore_eos). Returning false ends the reply with this token. Throwing fails the request.
  std::function<bool(int32_t token, bool is_eos)> on_token;
  // Optional, and slow: the logits that each token of the reply is drawn from, just before its on_token.
  std::function<void(std::span<const float>)> on_logits;
  // Optional. For each token of the reply, just before its on_token.
  std::function<void(Logprobs)> on_logprobs;
  // Optional. For each token of the prompt but the first, before any on_token. The prompt may then have no rows, and
  // max_tokens may be 0.
  std::function<void(Logprobs)> on_prompt_logprobs;
  // Exactly once, last, when the lane is free again. The request is then destroyed, on the model thread.
  std::function<void(const Finish&)> on_finish;
  // Optional. It may be called after on_finish, when the model is idle, to have that prompt's state ready.
  NextPrompt next_prompt;

  std::span<const LogitBias> biases() const { return logit_bias ? *logit_bias : std::span<const LogitBias>(); }
};

// Throws InputError for an empty prompt, a token id or a sampling value out of range, max_tokens of 0, a last token
// that is a row, or (with the code "context_length_exceeded") a prompt that leaves no room for max_tokens, or for one
// token.
void check_request(const LaneRequest& request, uint32_t vocab_size, uint32_t context);

// A handle on a submitted request. It may outlive the request and the model; dropping it cancels nothing.
class RequestHandle {
 public:
  RequestHandle() = default;
  explicit RequestHandle(std::shared_ptr<std::atomic<bool>> cancelled) : cancelled_(std::move(cancelled)) {}

  // From any thread, at any time. on_finish still follows, after the current piece or round.
  void cancel() const {
    if (cancelled_) cancelled_->store(true);
  }

 private:
  std::shared_ptr<std::atomic<bool>> cancelled_;
};

struct CacheStatus {
  uint64_t states = 0;  // in memory now
  uint64_t bytes = 0;
  // Totals since loading.
  uint64_t hits = 0;
  uint64_t cached_tokens = 0;
  uint64_t saves = 0;
  uint64_t evictions = 0;
  uint64_t disk_reads = 0;
  uint64_t disk_writes = 0;
};

// A copy of the scheduler's counters. It is up to date for a request by the time its on_finish runs.
struct EngineStatus {
  std::string fault;    // empty while healthy; otherwise the device is lost and every request fails
  uint32_t active = 0;  // requests in lanes
  uint32_t queued = 0;
  uint64_t pool_tokens_used = 0;
  // Totals since loading.
  uint64_t rounds = 0;
  uint64_t prompt_tokens = 0;  // read in pieces, replays included
  uint64_t generated_tokens = 0;
  uint64_t evictions = 0;
  double round_seconds = 0;
  uint64_t drafted = 0;
  uint64_t accepted = 0;
  uint64_t drafter_calls = 0;  // to the plugin's drafter
  double drafter_seconds = 0;
  CacheStatus cache;
  std::map<std::string, double> counters;  // the plugin's, through tf.inspect/1
};

}  // namespace tf::core
