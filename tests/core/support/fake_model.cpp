#include "tests/core/support/fake_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "core/device/sampler.h"
#include "core/util/abi_error.h"

namespace tf::testing {
namespace {

constexpr uint64_t kPoisoned = 1;

uint64_t advance(uint64_t state, int32_t token, bool in_window) {
  if (state == kPoisoned || token == kPoisonToken) return kPoisoned;
  return core::noise_key(state, in_window ? 1 : 0, token);
}

std::array<float, kFakeVocab> logits_after(uint64_t state) {
  std::array<float, kFakeVocab> logits{};
  for (uint32_t id = 0; id < kFakeVocab; ++id)
    logits[id] = static_cast<float>(core::noise_key(state, 0, id) % 4096) / 1024;
  logits[kPoisonToken] = -1000;
  if (state == kPoisoned) logits.fill(std::numeric_limits<float>::quiet_NaN());
  return logits;
}

// The chosen token's is a bit away from the host's, as a device's may be.
tf_row_logprobs logprobs_after(uint64_t state, int32_t token) {
  tf_row_logprobs row{std::numeric_limits<float>::quiet_NaN(), {}, {}};
  if (state == kPoisoned) return row;
  const core::Logprobs exact = core::logprobs_of(logits_after(state), token, TF_MAX_ALTERNATIVES);
  row.chosen = std::nextafter(exact.chosen.logprob, -INFINITY);
  for (size_t i = 0; i < exact.top.size(); ++i) {
    row.tokens[i] = exact.top[i].token;
    row.values[i] = exact.top[i].logprob;
  }
  return row;
}

// A snapshot is the token read ahead, then the state after each row.
uint64_t snapshot_bytes(size_t position) { return (1 + position) * sizeof(uint64_t); }

uint64_t& word(const tf_snapshot_bytes& bytes, size_t index) {
  const size_t per_block = bytes.block_bytes / sizeof(uint64_t);
  return static_cast<uint64_t*>(bytes.blocks[index / per_block])[index % per_block];
}

}  // namespace

tf_generate_plan fake_plan() {
  return {.size = TF_GENERATE_PLAN_SIZE,
          .features = TF_GENERATE_DRAWS,
          .vocab_size = kFakeVocab,
          .max_context = 8192,
          .max_lanes = 16,
          .max_round_rows = 128,
          .max_window_rows = 32,
          .max_piece_rows = 2048,
          .page_tokens = 8,
          .weight_bytes = 1 << 20,
          .workspace_bytes = 1 << 16,
          .lane_bytes = 1 << 10,
          .token_bytes = 16,
          .embedding_width = 0,
          .max_pass_rows = 0,
          .pass_row_bytes = 0};
}

tf_generate_plan fake_plan_with_passes() {
  tf_generate_plan plan = fake_plan();
  plan.features |= TF_GENERATE_STEERS | TF_GENERATE_PASSES | TF_GENERATE_LOGPROBS;
  plan.max_lanes = plan.max_round_rows = 256;
  plan.max_pass_rows = 8192;
  return plan;
}

std::vector<int32_t> fake_reply(std::span<const int32_t> prompt, const core::Sampling& sampling, size_t count) {
  uint64_t state = 0;
  for (size_t i = 0; i < prompt.size(); ++i) state = advance(state, prompt[i], i + 1 == prompt.size());
  core::Sampler sampler;
  std::vector<int32_t> reply;
  while (reply.size() < count) {
    reply.push_back(sampler.sample(logits_after(state), core::to_abi(sampling), prompt.size() + reply.size()));
    state = advance(state, reply.back(), true);
  }
  return reply;
}

FakeModel::FakeModel(const tf_generate_plan& plan, const tf_generate_config& config)
    : plan_(plan), config_(config), lanes_(config.lanes) {}

tf_generate FakeModel::generate_table() {
  tf_generate table{};
  table.size = TF_GENERATE_SIZE;
  table.open_lane = [](tf_instance* self, uint32_t lane, tf_error* error) { return from(self).open_lane(lane, error); };
  table.close_lane = [](tf_instance* self, uint32_t lane) { from(self).close_lane(lane); };
  table.prompt = [](tf_instance* self, const tf_piece* piece, tf_error* error) {
    return from(self).prompt(*piece, error);
  };
  table.submit = [](tf_instance* self, const tf_window* const* windows, uint32_t count, tf_error* error) {
    return from(self).submit({windows, count}, error);
  };
  table.submit_pass = [](tf_instance* self, auto pieces, uint32_t piece_count, auto windows, uint32_t window_count,
                         tf_error* error) {
    return from(self).submit_pass({pieces, piece_count}, {windows, window_count}, error);
  };
  table.collect = [](tf_instance* self, tf_error* error) { return from(self).collect(error); };
  table.keep = [](tf_instance* self, uint32_t lane, uint32_t rows, tf_error* error) {
    return from(self).keep(lane, rows, error);
  };
  return table;
}

tf_draft FakeModel::draft_table() {
  return {TF_DRAFT_SIZE, nullptr, nullptr,
          [](tf_instance* self, const tf_proposal* const* proposals, uint32_t count, tf_error* error) {
            return from(self).propose({proposals, count}, error);
          }};
}

const tf_snapshot* FakeModel::snapshot_table() {
  static constexpr tf_snapshot kTable = {
      TF_SNAPSHOT_SIZE,
      [](tf_instance* self, tf_snapshot_info* info) {
        *info = {TF_SNAPSHOT_INFO_SIZE, from(self).lookahead, "words", "hash", 0, 0};
      },
      [](tf_instance* /*self*/, uint32_t position) { return snapshot_bytes(position); },
      [](tf_instance* self, uint32_t lane, const tf_snapshot_bytes* to, tf_error* error) {
        return from(self).save(lane, *to, error);
      },
      [](tf_instance* self, uint32_t lane, uint32_t position, const tf_snapshot_bytes* bytes, tf_error* error) {
        return from(self).restore(lane, position, *bytes, error);
      }};
  return &kTable;
}

const tf_inspect* FakeModel::inspect_table() {
  static constexpr tf_inspect kTable = {TF_INSPECT_SIZE,
                                        [](tf_instance* self, tf_counter_sink sink, void* user) {
                                          from(self).enter({"counters"}, nullptr);
                                          sink(user, "rounds", from(self).rounds_);
                                        },
                                        nullptr};
  return &kTable;
}

tf_instance* FakeModel::start() {
  thread_ = std::this_thread::get_id();
  return reinterpret_cast<tf_instance*>(this);
}

uint32_t FakeModel::open_lanes() const {
  return static_cast<uint32_t>(std::count_if(lanes_.begin(), lanes_.end(), [](const Lane& lane) { return lane.open; }));
}

tf_status FakeModel::enter(const Call& call, tf_error* error) {
  calls.push_back(call);
  expect(on_model_thread(), "calls come from the model thread");
  expect(!faulted_, "only destroy follows a fault");
  expect(is_submitted_ == (call.name == "collect"), "collect, and only collect, follows submit");
  const tf_status status = interfere ? interfere(call) : TF_OK;
  faulted_ = faulted_ || status == TF_DEVICE_FAULT;
  return status == TF_OK ? TF_OK : core::refuse(error, status, call.name + " went wrong");
}

void FakeModel::expect(bool promise, const char* what) {
  if (!promise) violations.emplace_back(what);
}

uint32_t FakeModel::pass_rows() const { return std::max(config_.pass_rows, plan_.max_piece_rows); }

void FakeModel::append(Lane& lane, std::span<const int32_t> tokens, bool in_window) {
  expect(lane.open, "rows go to an open lane");
  expect(lane.undecided_rows == 0, "keep comes before the next window");
  expect(!tokens.empty() && tokens.size() <= (in_window ? plan_.max_window_rows : pass_rows()),
         "rows are within the limit");
  expect(std::exchange(lane.read_ahead, std::nullopt).value_or(tokens[0]) == tokens[0], "the token read ahead follows");
  for (const int32_t token : tokens) {
    expect(token >= 0 && token <= kPoisonToken, "tokens are in the vocabulary");
    lane.states.push_back(advance(lane.states.empty() ? 0 : lane.states.back(), token, in_window));
  }
  take_pages(lane, lane.states.size());
}

void FakeModel::take_pages(Lane& lane, size_t rows) {
  lane.most_rows = std::max(lane.most_rows, rows);
  expect(lane.most_rows <= config_.context, "no lane passes the context");
  if (plan_.page_tokens == 0) return;
  uint64_t pages = 0;
  for (const Lane& each : lanes_) pages += (each.most_rows + plan_.page_tokens - 1) / plan_.page_tokens;
  expect(pages * plan_.page_tokens <= config_.pool_tokens, "the pool has the pages");
}

tf_status FakeModel::open_lane(uint32_t lane, tf_error* error) {
  if (const tf_status status = enter({"open_lane", lane}, error)) return status;
  expect(!lanes_.at(lane).open, "only a closed lane is opened");
  lanes_[lane].open = true;
  return TF_OK;
}

void FakeModel::close_lane(uint32_t lane) {
  enter({"close_lane", lane}, nullptr);
  expect(lanes_.at(lane).open, "only an open lane is closed");
  lanes_[lane] = {};
}

tf_status FakeModel::prompt(const tf_piece& piece, tf_error* error) {
  Lane& lane = lanes_.at(piece.lane);
  const auto position = static_cast<uint32_t>(lane.states.size());
  if (const tf_status status = enter({"prompt", piece.lane, piece.rows, position}, error)) return status;
  expect(!lane.had_window, "no piece follows a window");
  // An embedding is one value: the token that it reads as.
  std::vector<int32_t> tokens(piece.tokens, piece.tokens + piece.rows);
  for (uint32_t row = 0; piece.embeddings != nullptr && row < piece.rows; ++row) {
    if (piece.embeddings[row] != nullptr) tokens[row] = *piece.embeddings[row];
  }
  append(lane, tokens, false);
  if (lookahead > 0) lane.read_ahead = piece.tokens[piece.rows];
  expect(piece.logprobs == nullptr || has(TF_GENERATE_LOGPROBS), "a piece's logprobs are on offer");
  for (uint32_t row = 0; piece.logprobs != nullptr && row < piece.rows; ++row) {
    piece.logprobs[row] =
        logprobs_after(lane.states[position + row], row + 1 < piece.rows ? tokens[row + 1] : piece.next_token);
  }
  return TF_OK;
}

tf_status FakeModel::submit(std::span<const tf_window* const> windows, tf_error* error) {
  uint32_t rows = 0;
  for (const tf_window* window : windows) rows += window->rows;
  if (const tf_status status = enter({"submit", static_cast<uint32_t>(windows.size()), rows}, error)) return status;
  expect(rows > 0 && rows <= plan_.max_round_rows, "a round's rows are within the limit");
  for (const tf_window* window : windows) {
    Lane& lane = lanes_.at(window->lane);
    append(lane, {window->tokens, window->rows}, true);
    lane.had_window = true;
    lane.undecided_rows = window->rows;
  }
  in_flight_.assign(windows.begin(), windows.end());
  is_submitted_ = true;
  return TF_OK;
}

tf_status FakeModel::submit_pass(std::span<const tf_piece* const> pieces, std::span<const tf_window* const> windows,
                                 tf_error* error) {
  uint32_t rows = 0;
  std::set<uint32_t> lanes;
  for (const tf_piece* piece : pieces) {
    rows += piece->rows;
    lanes.insert(piece->lane);
  }
  for (const tf_window* window : windows) lanes.insert(window->lane);
  if (const tf_status status = enter({"submit_pass", static_cast<uint32_t>(pieces.size()), rows}, error)) return status;
  expect(has(TF_GENERATE_PASSES), "passes are on offer");
  expect(rows <= pass_rows(), "a pass's rows are within the limit");
  expect(lanes.size() == pieces.size() + windows.size(), "a lane is in a pass once");
  for (const tf_piece* piece : pieces) {
    if (const tf_status status = prompt(*piece, error)) return status;
  }
  if (!windows.empty()) return submit(windows, error);
  is_submitted_ = true;
  return TF_OK;
}

tf_status FakeModel::collect(tf_error* error) {
  const tf_status status = enter({"collect"}, error);
  is_submitted_ = false;
  core::Sampler sampler;
  for (const tf_window* window : std::exchange(in_flight_, {})) {
    const std::vector<uint64_t>& states = lanes_[window->lane].states;
    for (size_t row = 0; row < window->rows; ++row) {
      const size_t position = states.size() - window->rows + row;
      const std::array<float, kFakeVocab> logits = logits_after(states[position]);
      if (window->logits != nullptr) std::copy(logits.begin(), logits.end(), window->logits + row * kFakeVocab);
      expect(window->steering == nullptr || has(TF_GENERATE_STEERS), "steering is asked for");
      const tf_steering* steering = window->steering != nullptr ? window->steering[row] : nullptr;
      if (has(TF_GENERATE_DRAWS))
        window->drawn[row] = sampler.sample(logits, *window->sampling, position + 1, steering);
      if (window->logprobs != nullptr) window->logprobs[row] = logprobs_after(states[position], window->drawn[row]);
    }
    expect(window->logprobs == nullptr || (has(TF_GENERATE_DRAWS) && has(TF_GENERATE_LOGPROBS)),
           "a window's logprobs are on offer");
    if (window->logits != nullptr) logit_rows += window->rows;
  }
  ++rounds_;
  return status;
}

tf_status FakeModel::keep(uint32_t lane_index, uint32_t rows, tf_error* error) {
  if (const tf_status status = enter({"keep", lane_index, rows}, error)) return status;
  Lane& lane = lanes_.at(lane_index);
  expect(rows >= 1 && rows <= lane.undecided_rows, "keep takes rows of the last window");
  lane.states.resize(lane.states.size() - lane.undecided_rows + rows);
  lane.undecided_rows = 0;
  return TF_OK;
}

tf_status FakeModel::propose(std::span<const tf_proposal* const> proposals, tf_error* error) {
  if (const tf_status status = enter({"propose", static_cast<uint32_t>(proposals.size())}, error)) return status;
  core::Sampler sampler;
  for (const tf_proposal* proposal : proposals) {
    Lane& lane = lanes_.at(proposal->lane);
    expect(!lane.states.empty() && lane.undecided_rows == 0, "a lane that is drafted for is ready for a window");
    expect(proposal->depth >= 1 && proposal->depth <= kFakeDepth, "a proposal's depth is within the limit");
    take_pages(lane, lane.states.size() + 1 + proposal->depth);
    uint64_t state = lane.states.back();
    int32_t token = proposal->pending;
    for (uint32_t i = 0; i < proposal->depth; ++i) {
      state = advance(state, token, true);
      token = sampler.sample(logits_after(state), *proposal->sampling, lane.states.size() + i + 1);
      proposal->drafts[i] = draft_is_right && draft_is_right() ? token : (token + 1) % kPoisonToken;
    }
  }
  return TF_OK;
}

tf_status FakeModel::save(uint32_t lane_index, const tf_snapshot_bytes& to, tf_error* error) {
  const Lane& lane = lanes_.at(lane_index);
  if (const tf_status status = enter({"save", lane_index, static_cast<uint32_t>(lane.states.size())}, error))
    return status;
  expect(!lane.had_window && to.bytes == snapshot_bytes(lane.states.size()),
         "a snapshot is of pieces alone, and as measured");
  word(to, 0) = lane.read_ahead.value_or(0);
  for (size_t row = 0; row < lane.states.size(); ++row) word(to, 1 + row) = lane.states[row];
  return TF_OK;
}

tf_status FakeModel::restore(uint32_t lane_index, uint32_t position, const tf_snapshot_bytes& from, tf_error* error) {
  if (const tf_status status = enter({"restore", lane_index, position}, error)) return status;
  Lane& lane = lanes_.at(lane_index);
  expect(lane.open && lane.states.empty() && from.bytes == snapshot_bytes(position), "a state goes into a fresh lane");
  if (lookahead > 0) lane.read_ahead = word(from, 0);
  for (size_t row = 0; row < position; ++row) lane.states.push_back(word(from, 1 + row));
  take_pages(lane, position);
  return TF_OK;
}

}  // namespace tf::testing
