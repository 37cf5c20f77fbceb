#include "core/serving/lanes/round.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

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

bool plugin_steers(const LanguageInstance& instance) { return (instance.plan().features & TF_GENERATE_STEERS) != 0; }

void fail_as_non_finite(Stream& stream, uint32_t position) {
  stream.end(FinishReason::kFailed, fmt::format("the model gave non-finite logits at position {}", position));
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

uint32_t RoundRunner::run(std::span<Stream* const> offered, bool plain) {
  streams_.assign(offered.begin(), offered.end());
  submitted_.clear();
  submitted_.reserve(offered.size());
  const tf_generate_plan& plan = instance_.plan();
  const uint32_t share =
      std::min(plain ? 1 : plan.max_window_rows, plan.max_round_rows / static_cast<uint32_t>(offered.size()));
  uint32_t rows = 0;
  for_each_or_fail(streams_, [&](Stream& stream) { rows += lay_out(stream, share); });
  if (drafter_ != nullptr && !plain) rows = add_drafts(streams_, rows);
  for_each_or_fail(streams_, [&](Stream& stream) { submitted_.push_back(describe(by_lane_[stream.lane])); });
  if (streams_.empty()) return 0;
  try {
    const double took = instance_.run_round(submitted_);
    if (drafter_ != nullptr) drafter_->round_took(static_cast<uint32_t>(streams_.size()), rows, took);
  } catch (const PluginError& error) {
    for (Stream* stream : streams_) stream->end(FinishReason::kFailed, error.what());
    return 0;
  }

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

// A stream gets one row, or its share of the round's rows if it is replaying.
uint32_t RoundRunner::lay_out(Stream& stream, uint32_t share) {
  Window& window = by_lane_[stream.lane];
  window.stream = &stream;
  window.is_replay = stream.replay_rows_left() > 0;
  const auto rows = stream.next_rows(window.is_replay ? std::min(share, stream.replay_rows_left()) : 1);
  window.tokens.reserve(instance_.plan().max_window_rows);
  window.tokens.assign(rows.begin(), rows.end());
  window.steerers.clear();
  if (!window.is_replay) {
    if (!stream.steerer) stream.steerer.emplace(stream.request, stream.prompt());
    window.steerers.push_back(stream.steerer.value());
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
  if (!in_vocabulary(draft) || !window.steerers.back().allows(draft)) return false;
  try {
    Steerer next = window.steerers.back();
    next.push(draft);
    window.steerers.push_back(std::move(next));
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
  for (size_t row = 0; row < window.steerers.size(); ++row) {
    if (!window.steerers[row].steers()) continue;
    window.steering[row] = window.steerers[row].abi();
    window.steering_pointers[row] = &window.steering[row];
    is_steered = true;
  }
  const LaneRequest& request = window.stream->request;
  const bool host_samples = !instance_.samples() || (is_steered && !plugin_steers(instance_));
  const bool wants_logits =
      window.is_replay ? window.stream->is_scoring() : host_samples || request.on_logits || request.on_logprobs;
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
                .steering = is_steered && !host_samples ? window.steering_pointers.data() : nullptr};
  return &window.abi;
}

void RoundRunner::advance(const Window& window, Stream::Clock::time_point now) {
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
    if (!are_finite(logits)) return fail_as_non_finite(stream, stream.scored + 1);
    stream.request.on_prompt_logprobs(
        logprobs_of(logits, stream.tokens[stream.scored + 1], stream.request.top_logprobs));
  }
  if (!stream.is_scoring() && stream.length() == stream.max_length) stream.end(FinishReason::kLength);
}

uint32_t RoundRunner::accept(const Window& window, Stream::Clock::time_point now) {
  Stream& stream = *window.stream;
  ++stream.finish.rounds;
  stream.finish.drafted += window.abi.rows - 1;
  drafted_ += window.abi.rows - 1;
  for (uint32_t kept = 1;; ++kept) {
    const int32_t token = sample(window, kept - 1);
    if (token == TF_TOKEN_NON_FINITE) {
      fail_as_non_finite(stream, stream.length());
    } else if (!in_vocabulary(token)) {
      stream.end(FinishReason::kFailed, fmt::format("the plugin drew token {}, which is out of range", token));
    } else if (!window.steerers[kept - 1].allows(token)) {
      stream.end(FinishReason::kFailed, fmt::format("the plugin drew token {}, which its mask does not allow", token));
    } else {
      const LaneRequest& request = stream.request;
      if (request.on_logprobs)
        request.on_logprobs(logprobs_of(logits_of(window, kept - 1), token, request.top_logprobs));
      emit(stream, token, now);
    }
    if (stream.ended) return kept;
    if (kept == window.abi.rows || window.tokens[kept] != token) {
      stream.steerer.emplace(window.steerers[kept - 1]).push(token);
      return kept;
    }
    ++stream.finish.accepted;
    ++accepted_;
  }
}

// Who draws follows from the row alone, as the host's arithmetic and a plugin's may differ.
int32_t RoundRunner::sample(const Window& window, uint32_t row) {
  const LaneRequest& request = window.stream->request;
  const tf_steering* steering = window.steering_pointers[row];
  if (request.on_logits) request.on_logits(logits_of(window, row));
  if (instance_.samples() && (steering == nullptr || plugin_steers(instance_))) return window.drawn[row];
  return sampler_.sample(logits_of(window, row), window.sampling, window.stream->fed + row + 1, steering);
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
