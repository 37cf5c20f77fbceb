#include "sdk/engine/engine.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "sdk/base/growth.h"
#include "sdk/base/refusal.h"
#include "sdk/ops/sample/steer.h"

namespace tf::sdk {
namespace {

tf_generate_config checked_config(tf_generate_config config, const Model& model, const Plan& plan) {
  if (config.pass_rows == 0) config.pass_rows = plan.piece_rows;
  if (config.pass_rows % plan.piece_rows != 0 || config.pass_rows > plan.limits.prefill_rows) {
    refuse_call("a pass's rows can be a multiple of {} up to {}, not {}", plan.piece_rows, plan.limits.prefill_rows,
                config.pass_rows);
  }
  if (config.lanes == 0 || config.lanes > model.limits.lanes) {
    refuse_call("there can be 1 to {} lanes, not {}", model.limits.lanes, config.lanes);
  }
  if (config.context == 0 || config.context > model.max_context) {
    refuse_call("the context can be 1 to {} tokens, not {}", model.max_context, config.context);
  }
  if (config.pool_tokens % kPageTokens != 0 || config.pool_tokens < config.context ||
      config.pool_tokens > std::numeric_limits<uint32_t>::max()) {
    refuse_call("a KV pool of {} tokens must be whole pages of {}, hold the context of {} and stay under 2^32",
                config.pool_tokens, kPageTokens, config.context);
  }
  return config;
}

void check_sampling(const tf_sampling& sampling) {
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0) {
    refuse_call("temperature must be finite and at least 0, not {}", sampling.temperature);
  }
  if (!(sampling.top_p >= 0 && sampling.top_p <= 1)) refuse_call("top_p must be from 0 to 1, not {}", sampling.top_p);
  if (!(sampling.min_p >= 0 && sampling.min_p <= 1)) refuse_call("min_p must be from 0 to 1, not {}", sampling.min_p);
}

void check_steering(const tf_steering& steering, uint32_t vocab) {
  if (steering.count > vocab) refuse_call("a row's steering lists {} tokens, of {}", steering.count, vocab);
  if (steering.count > 0 &&
      (steering.tokens == nullptr || steering.penalties == nullptr || steering.biases == nullptr)) {
    refuse_call("a row's steering has a null list");
  }
  for (uint32_t i = 0; i < steering.count; ++i) {
    const int32_t token = steering.tokens[i];
    if (token < 0 || std::cmp_greater_equal(token, vocab)) refuse_call("steered token id {} is out of range", token);
    if (!std::isfinite(steering.penalties[i]) || steering.penalties[i] <= 0 || !std::isfinite(steering.biases[i])) {
      refuse_call("token {} needs a penalty above 0 and a finite bias, not {} and {}", token, steering.penalties[i],
                  steering.biases[i]);
    }
  }
  for (uint32_t id = 0; id < vocab; id += steering.mask[id / 32] == 0 ? 32 : 1) {
    if (allows(steering, id)) return;
  }
  refuse_call("a row's mask allows no token");
}

}  // namespace

Engine::Engine(Model model, const Target& target, const tf_device& device, const tf_generate_config& config)
    : model_(std::move(model)),
      plan_(make_plan(model_, target)),
      config_(checked_config(widened(config), model_, plan_)),
      samples_(target.samples),
      numerics_(target.numerics(*device.target)),
      lanes_(config_, plan_.prefill_chunk),
      loaded_(model_, target, plan_, device, config_),
      prefiller_(loaded_, plan_, config_.pass_rows),
      decoder_(loaded_, target, plan_.limits, config_.lanes),
      snapshots_(loaded_, plan_.snapshot_format) {
  if (model_.drafter)
    proposer_.emplace(loaded_, std::min(config_.lanes, loaded_.program().proposal.max_lanes(plan_.limits)));
}

// The lanes have moved by now and the target's state is unknown, so there is no way back from a failure.
template <typename Work>
void Engine::execute(const Work& work) {
  try {
    work();
  } catch (const std::exception& error) {
    fault_ = fmt::format("the model has stopped: {}", error.what());
    throw Error(TF_DEVICE_FAULT, fault_);
  }
}

void Engine::open_lane(uint32_t lane) {
  check_idle();
  lanes_.open(lane);
}

void Engine::close_lane(uint32_t lane) noexcept {
  // It cannot report a refusal, and the round in flight may be using the lane's pages.
  if (!pass_.empty() || lane >= config_.lanes) return;
  lanes_.close(lane);
  decoder_.close(lane);
}

void Engine::prompt(const tf_piece& piece) {
  submit_pass(std::array{&piece}, {});
  collect();
}

// The pieces and the windows run one after the other, each in their own arithmetic. The windows go last, since their
// logits must outlast the pass.
void Engine::submit_pass(std::span<const tf_piece* const> pieces, std::span<const tf_window* const> windows) {
  check_idle();
  if (const size_t count = pieces.size() + windows.size(); count == 0 || count > config_.lanes) {
    refuse_call("a pass has 1 to {} windows and pieces, not {}", config_.lanes, count);
  }
  uint32_t prefill_rows = 0;
  for (const tf_piece* piece : pieces) {
    check_piece(piece);
    prefill_rows += piece->rows;
  }
  if (prefill_rows > config_.pass_rows) {
    refuse_call("a pass's pieces have at most {} rows, not {}", config_.pass_rows, prefill_rows);
  }
  uint32_t rows = 0;
  for (const tf_window* window : windows) {
    check_window(window);
    rows += window->rows;
  }
  if (rows > plan_.limits.round_rows) refuse_call("a round has at most {} rows, not {}", plan_.limits.round_rows, rows);

  pass_ = lanes_.add_pass(pieces, windows);
  execute([&] {
    prefiller_.submit(std::span(pass_).first(pieces.size()));
    decoder_.submit(std::span(pass_).last(windows.size()));
  });
}

void Engine::collect() {
  if (!fault_.empty()) throw Error(TF_DEVICE_FAULT, fault_);
  if (pass_.empty()) refuse_call("there is no round to collect");
  execute([&] {
    decoder_.collect();
    prefiller_.collect();
  });
  pass_.clear();
}

void Engine::keep(uint32_t lane, uint32_t rows) {
  check_idle();
  lanes_.keep(lane, rows);
}

void Engine::propose(std::span<const tf_proposal* const> proposals) {
  check_idle();
  if (!proposer_) refuse_call("the instance was created without a drafter");
  if (proposals.empty() || proposals.size() > config_.lanes) {
    refuse_call("a batch has 1 to {} proposals, not {}", config_.lanes, proposals.size());
  }
  for (const tf_proposal* proposal : proposals) check_proposal(proposal);
  std::vector<Run> runs = lanes_.add_proposals(proposals);
  std::ranges::stable_sort(runs, std::greater(), [](const Run& run) { return run.proposal->depth; });
  execute([&] { proposer_->propose(runs); });
}

void Engine::save(uint32_t lane, const tf_snapshot_bytes& to) {
  check_idle();
  const Prefix prefix = lanes_.prefix(lane);
  snapshots_.check_room(prefix.position, to);
  execute([&] {
    if (decoder_.lags(lane)) decoder_.settle();
    snapshots_.save(prefix, to);
  });
}

void Engine::restore(uint32_t lane, uint32_t position, const tf_snapshot_bytes& from) {
  check_idle();
  if (position > config_.context) refuse_call("position {} is past the context of {}", position, config_.context);
  snapshots_.check_room(position, from);
  std::optional<uint32_t> replay_rows;
  execute([&] { replay_rows = snapshots_.read_header(position, from); });
  if (!replay_rows) refuse_call("the bytes are not a {} snapshot at position {}", snapshots_.format_id(), position);
  const Prefix prefix = lanes_.skip_to(lane, position, *replay_rows);
  execute([&] { snapshots_.restore(prefix, from); });
}

// A target has no work queued between calls, and keeps all of a lane in its lane buffers.
std::vector<uint32_t> Engine::hand_over() {
  check_idle();
  execute([&] { decoder_.settle(); });
  return lanes_.hand_over();
}

void Engine::take_over(std::span<const uint32_t> books) {
  check_idle();
  lanes_.take_over(books);
}

Counters Engine::counters() const {
  check_idle();
  return decoder_.counters();
}

void Engine::check_idle() const {
  if (!fault_.empty()) throw Error(TF_DEVICE_FAULT, fault_);
  if (!pass_.empty()) refuse_call("a round was submitted, and only collect may follow");
}

void Engine::check_tokens(const int32_t* tokens, uint32_t rows, uint32_t max_rows, const char* kind) const {
  if (rows == 0 || rows > max_rows) refuse_call("a {} has 1 to {} rows, not {}", kind, max_rows, rows);
  if (tokens == nullptr) refuse_call("the {}'s tokens are null", kind);
  for (const int32_t token : std::span(tokens, rows)) {
    if (token < 0 || std::cmp_greater_equal(token, model_.vocab())) {
      refuse_call("token id {} is out of range: the vocabulary has {} entries", token, model_.vocab());
    }
  }
}

void Engine::check_piece(const tf_piece* piece) const {
  const tf_piece whole = widened(checked(piece, TF_SIZE_THROUGH(tf_piece, tokens), "piece"));
  check_tokens(whole.tokens, whole.rows, config_.pass_rows, "piece");
  if (whole.logprobs != nullptr) check_tokens(&checked(piece, TF_PIECE_SIZE, "piece").next_token, 1, 1, "piece");
}

void Engine::check_window(const tf_window* window) const {
  checked(window, TF_SIZE_THROUGH(tf_window, logits), "window");
  check_tokens(window->tokens, window->rows, plan_.limits.window_rows, "window");
  if (!samples_) return;
  if (window->drawn == nullptr) refuse_call("the window has no room for its drawn tokens");
  check_sampling(checked(window->sampling, TF_SIZE_THROUGH(tf_sampling, seed), "window's sampling"));
  for (uint32_t row = 0; row < window->rows; ++row) {
    if (const tf_steering* steering = steering_of(*window, row)) {
      check_steering(checked(steering, TF_SIZE_THROUGH(tf_steering, mask), "steering"), model_.vocab());
    }
  }
}

void Engine::check_proposal(const tf_proposal* proposal) const {
  checked(proposal, TF_SIZE_THROUGH(tf_proposal, drafts), "proposal");
  check_tokens(&proposal->pending, 1, 1, "proposal");
  if (proposal->depth == 0 || proposal->depth > model_.drafter.max_depth) {
    refuse_call("a proposal has a depth of 1 to {}, not {}", model_.drafter.max_depth, proposal->depth);
  }
  if (proposal->drafts == nullptr) refuse_call("the proposal has no room for its drafts");
  check_sampling(checked(proposal->sampling, TF_SIZE_THROUGH(tf_sampling, seed), "proposal's sampling"));
}

}  // namespace tf::sdk
