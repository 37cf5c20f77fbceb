#include "core/serving/lanes/round.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/serving/lanes/row_logprobs.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

double seconds(Stream::Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

void record_timing(Stream& stream, Stream::Clock::time_point now) {
  if (stream.length() == stream.finish.prompt_tokens + 1) {
    stream.first_token_at = now;
    stream.finish.time_to_first_token = seconds(now - stream.request.arrival);
    stream.finish.prefill_seconds = seconds(now - stream.admitted_at);
  }
  stream.finish.decode_seconds = seconds(now - stream.first_token_at);
}

// A stream whose work throws, as its guide or an allocation may, fails and leaves the list.
template <typename Work>
void for_each_or_fail(std::vector<Stream*>& streams, const Work& work) {
  for (Stream*& stream : streams) {
    try {
      work(*stream);
    } catch (const std::exception& error) {
      std::exchange(stream, nullptr)->end(FinishReason::kFailed, error.what());
    }
  }
  std::erase(streams, nullptr);
}

}  // namespace

RoundRunner::RoundRunner(LanguageInstance& instance, PagePool& pool, std::vector<int32_t> eos_tokens, Drafter* drafter)
    : instance_(instance),
      pool_(pool),
      eos_tokens_(std::move(eos_tokens)),
      drafter_(drafter),
      by_lane_(instance.config().lanes) {}

Windows RoundRunner::prepare(std::span<Stream* const> offered, bool plain) {
  streams_.assign(offered.begin(), offered.end());
  submitted_.clear();
  rows_ = 0;
  if (offered.empty()) return {};
  submitted_.reserve(offered.size());
  const tf_generate_plan& plan = instance_.plan();
  // Each has a row, and the oldest replays take the rest, since their clients hear nothing until they are through.
  uint32_t spare = plain ? 0 : plan.max_round_rows - static_cast<uint32_t>(offered.size());
  uint32_t rows = 0;
  for_each_or_fail(streams_, [&](Stream& stream) {
    const uint32_t taken = lay_out(stream, std::min(plan.max_window_rows, 1 + spare));
    spare -= taken - 1;
    rows += taken;
  });
  if (drafter_ != nullptr && !plain) rows = add_drafts(streams_, rows);
  for_each_or_fail(streams_, [&](Stream& stream) { submitted_.push_back(describe(by_lane_[stream.lane])); });
  if (!streams_.empty()) rows_ = rows;
  return submitted_;
}

void RoundRunner::fail(const char* error) {
  for (Stream* stream : streams_) stream->end(FinishReason::kFailed, error);
}

uint32_t RoundRunner::finish(std::optional<double> seconds) {
  if (drafter_ != nullptr && seconds) drafter_->round_took(static_cast<uint32_t>(streams_.size()), rows_, *seconds);
  const auto now = Stream::Clock::now();
  uint32_t gained = 0;
  for (Stream* stream : streams_) {
    const uint32_t length_before = stream->length();
    try {
      advance(by_lane_[stream->lane], now);
    } catch (const std::exception& error) {  // the plugin's, the guide's or a callback's
      stream->end(FinishReason::kFailed, error.what());
    }
    gained += stream->length() - length_before;
  }
  return gained;
}

// A stream gets one row, or up to `share` if it is replaying.
uint32_t RoundRunner::lay_out(Stream& stream, uint32_t share) {
  Window& window = by_lane_[stream.lane];
  window.stream = &stream;
  window.is_replay = stream.replay_rows_left() > 0;
  const auto rows = stream.next_rows(window.is_replay ? std::min(share, stream.replay_rows_left()) : 1);
  window.tokens.reserve(instance_.plan().max_window_rows);
  window.tokens.assign(rows.begin(), rows.end());
  window.draft_steerers.clear();
  if (!window.is_replay && !stream.steerer) {
    stream.steerer.emplace(stream.request, stream.prompt());
    for (const int32_t token : stream.reply()) stream.steerer->push(token);
  }
  return static_cast<uint32_t>(rows.size());
}

// Drafts take only pages that are free, and evict nobody. A plugin's drafter may take them as it proposes, so each
// lane's are set aside first.
uint32_t RoundRunner::add_drafts(std::span<Stream* const> streams, uint32_t rows) {
  const tf_generate_plan& plan = instance_.plan();
  proposals_.clear();
  uint64_t promised_pages = 0;
  for (const Stream* stream : streams) {
    if (!stream->request.allow_drafts || by_lane_[stream->lane].is_replay) continue;
    const auto max_rows =
        static_cast<uint32_t>(std::min<uint64_t>({plan.max_window_rows, stream->max_length - stream->length(),
                                                  pool_.reach(*stream, promised_pages) - stream->fed}));
    if (max_rows == 1) continue;
    promised_pages += pool_.pages_lacking(*stream, stream->fed + max_rows);
    proposals_.push_back({stream->lane,
                          stream->admission,
                          stream->tokens,
                          &stream->request.sampling,
                          max_rows - 1,
                          stream->request.draft_depth,
                          {}});
  }
  if (proposals_.empty()) return rows;
  try {
    drafter_->propose(proposals_, {static_cast<uint32_t>(streams.size()), rows, plan.max_round_rows - rows});
  } catch (const std::bad_alloc& error) {
    log_debug("a round has fewer drafts: {}", error.what());
  }

  for (const Proposal& proposal : proposals_) {
    Window& window = by_lane_[proposal.lane];
    const auto drafts = std::span(proposal.drafts).first(std::min<size_t>(proposal.drafts.size(), proposal.max_drafts));
    pool_.grow(*window.stream, window.stream->length() + drafts.size());
    for (const int32_t draft : drafts) {
      if (rows == plan.max_round_rows || !add_draft(window, draft)) break;
      ++rows;
    }
  }
  return rows;
}

// A draft that cannot be drawn is left out. So is one that the guide fails on: that counts only if it is drawn.
bool RoundRunner::add_draft(Window& window, int32_t draft) const {
  const Steerer& last = window.steerer(window.draft_steerers.size());
  if (!in_vocabulary(draft) || !last.allows(draft)) return false;
  try {
    Steerer next = last;
    next.push(draft);
    window.draft_steerers.push_back(std::move(next));
  } catch (const std::exception&) {
    return false;
  }
  window.tokens.push_back(draft);
  return true;
}

const tf_window* RoundRunner::describe(Window& window) const {
  const auto rows = static_cast<uint32_t>(window.tokens.size());
  window.steering.resize(rows);
  window.steering_pointers.assign(rows, nullptr);
  bool is_steered = false;
  for (size_t row = 0; row < rows && !window.is_replay; ++row) {
    if (!window.steerer(row).steers()) continue;
    window.steering[row] = window.steerer(row).abi();
    window.steering_pointers[row] = &window.steering[row];
    is_steered = true;
  }
  const LaneRequest& request = window.stream->request;
  const bool host_samples = !instance_.samples() || (is_steered && !instance_.has(TF_GENERATE_STEERS));
  const bool wants_logprobs =
      !window.is_replay && request.on_logprobs && instance_.samples() && instance_.has(TF_GENERATE_LOGPROBS);
  const bool wants_logits = window.is_replay
                                ? window.stream->is_scoring()
                                : host_samples || request.on_logits || (request.on_logprobs && !wants_logprobs);
  if (wants_logprobs) window.logprobs.resize(rows);
  window.drawn.resize(rows);
  if (wants_logits) window.logits.resize(size_t{rows} * instance_.plan().vocab_size);
  window.sampling = to_abi(request.sampling);
  window.abi = {.size = TF_WINDOW_SIZE,
                .lane = window.stream->lane,
                .rows = rows,
                .tokens = window.tokens.data(),
                .sampling = &window.sampling,
                .drawn = window.drawn.data(),
                .logits = wants_logits ? window.logits.data() : nullptr,
                .steering = is_steered && !host_samples ? window.steering_pointers.data() : nullptr,
                .logprobs = wants_logprobs ? window.logprobs.data() : nullptr};
  return &window.abi;
}

void RoundRunner::advance(Window& window, Stream::Clock::time_point now) {
  Stream& stream = *window.stream;
  const bool was_scoring = stream.is_scoring();
  if (was_scoring) score(window);
  const uint32_t kept = window.is_replay ? window.abi.rows : accept(window, now);
  if (stream.ended) return;
  instance_.keep(stream.lane, kept);
  stream.fed += kept;
  stream.last_kept = kept;
  if (was_scoring && !stream.is_scoring()) {
    instance_.close_lane(stream.lane);
    stream.fed = 0;
    instance_.open_lane(stream.lane);
  }
}

// After an eviction, the first rows have been reported already.
void RoundRunner::score(const Window& window) {
  Stream& stream = *window.stream;
  for (; stream.scored < stream.fed + window.abi.rows; ++stream.scored) {
    const std::span<const float> logits = logits_of(window, stream.scored - stream.fed);
    if (!are_finite(logits)) throw non_finite_logits(stream.scored + 1);
    stream.request.on_prompt_logprobs(
        logprobs_of(logits, stream.tokens[stream.scored + 1], stream.request.top_logprobs));
  }
  stream.end_if_only_scored();
}

uint32_t RoundRunner::accept(Window& window, Stream::Clock::time_point now) {
  Stream& stream = *window.stream;
  ++stream.finish.rounds;
  stream.finish.drafted += window.abi.rows - 1;
  drafted_ += window.abi.rows - 1;
  for (uint32_t kept = 1;; ++kept) {
    const int32_t token = sample(window, kept - 1);
    if (token == TF_TOKEN_NON_FINITE) throw non_finite_logits(stream.length());
    if (!in_vocabulary(token)) {
      stream.end(FinishReason::kFailed, fmt::format("the plugin drew token {}, which is out of range", token));
    } else if (!window.steerer(kept - 1).allows(token)) {
      stream.end(FinishReason::kFailed, fmt::format("the plugin drew token {}, which its mask does not allow", token));
    } else {
      if (stream.request.on_logprobs) stream.request.on_logprobs(logprobs_at(window, kept - 1, token));
      emit(stream, token, now);
    }
    if (stream.ended) return kept;
    if (kept == window.abi.rows || window.tokens[kept] != token) {
      if (kept > 1) stream.steerer = std::move(window.steerer(kept - 1));
      window.steerer(0).push(token);
      return kept;
    }
    ++stream.finish.accepted;
    ++accepted_;
  }
}

// Who draws, and who works out the logprobs, follows from the row alone, as the two arithmetics may differ.
bool RoundRunner::plugin_draws(const Window& window, uint32_t row) const {
  return instance_.samples() && (window.steering_pointers[row] == nullptr || instance_.has(TF_GENERATE_STEERS));
}

Logprobs RoundRunner::logprobs_at(const Window& window, uint32_t row, int32_t token) const {
  const Stream& stream = *window.stream;
  if (window.abi.logprobs == nullptr || !plugin_draws(window, row)) {
    return logprobs_of(logits_of(window, row), token, stream.request.top_logprobs);
  }
  return read_logprobs(window.logprobs[row], stream, token, stream.length(), instance_.plan().vocab_size);
}

int32_t RoundRunner::sample(const Window& window, uint32_t row) {
  const LaneRequest& request = window.stream->request;
  if (request.on_logits) request.on_logits(logits_of(window, row));
  if (plugin_draws(window, row)) return window.drawn[row];
  return sampler_.sample(logits_of(window, row), window.sampling, window.stream->fed + row + 1,
                         window.steering_pointers[row]);
}

std::span<const float> RoundRunner::logits_of(const Window& window, uint32_t row) const {
  const size_t vocab_size = instance_.plan().vocab_size;
  return std::span(window.logits).subspan(row * vocab_size, vocab_size);
}

void RoundRunner::emit(Stream& stream, int32_t token, Stream::Clock::time_point now) const {
  const LaneRequest& request = stream.request;
  stream.tokens.push_back(token);
  record_timing(stream, now);
  const bool is_eos =
      !request.ignore_eos && std::find(eos_tokens_.begin(), eos_tokens_.end(), token) != eos_tokens_.end();
  const bool wants_more = !request.on_token || request.on_token(token, is_eos);
  if (is_eos) {
    stream.end(FinishReason::kEos);
  } else if (!wants_more) {
    stream.end(FinishReason::kStopped);
  } else if (stream.length() == stream.max_length) {
    stream.end(FinishReason::kLength);
  }
}

bool RoundRunner::in_vocabulary(int32_t token) const {
  return token >= 0 && static_cast<uint32_t>(token) < instance_.plan().vocab_size;
}

}  // namespace tf::core
