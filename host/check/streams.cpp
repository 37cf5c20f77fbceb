#include "host/check/streams.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <string_view>

#include "core/util/error.h"
#include "host/check/logprobs.h"

namespace tf::check {
namespace {

// Small, so that a state takes several.
constexpr uint64_t kBlockBytes = 4096;

template <typename Use>
void as_blocks(std::span<std::byte> state, const Use& use) {
  std::vector<void*> blocks;
  for (uint64_t at = 0; at < state.size(); at += kBlockBytes) blocks.push_back(state.data() + at);
  use(tf_snapshot_bytes{TF_SNAPSHOT_BYTES_SIZE, 0, state.size(), kBlockBytes, blocks.data()});
}

template <typename Value>
uint64_t hash(std::span<Value> values) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

}  // namespace

// Each stream has a length of its own. A quarter of the context stays free, for wrong rows.
Stream::Stream(core::LanguageInstance& instance, uint32_t lane, uint32_t number)
    : instance_(instance),
      lane_(lane),
      prompt_length_(instance.config().context * 5 / (8 + 3 * number)),
      steps_(std::max(1U, instance.config().context / 16)),
      sampling_{TF_SAMPLING_SIZE, 0, 1, 1, 0, number},
      tokens_(prompt_length_ + steps_) {
  std::mt19937 random(number);
  for (int32_t& token : tokens_) token = static_cast<int32_t>(random() % instance.plan().vocab_size);
  instance_.open_lane(lane_);
}

void Stream::read(uint32_t end, uint32_t piece_rows) {
  while (position_ < end) {
    instance_.run_pass(std::array{offer_piece(std::min(end - position_, piece_rows))}, {});
    advance();
  }
}

const tf_piece* Stream::offer_piece(uint32_t rows) {
  rows = std::min({rows, prompt_length_ - position_, instance_.pass_rows()});
  piece_ = {TF_PIECE_SIZE,
            lane_,
            rows,
            &tokens_[position_],
            nullptr,
            blank_logprobs(scores_pieces_, rows),
            tokens_[position_ + rows]};
  return &piece_;
}

void Stream::advance() {
  for (uint32_t row = 0; scores_pieces_ && row < piece_.rows; ++row) {
    require_distribution(logprobs_[row], tokens_[position_ + row + 1], instance_.plan().vocab_size, position_ + row);
    scores_.push_back(hash(std::span(&logprobs_[row], 1)));
  }
  position_ += piece_.rows;
}

tf_row_logprobs* Stream::blank_logprobs(bool are_wanted, size_t rows) {
  logprobs_.assign(rows, {std::numeric_limits<float>::quiet_NaN(), {}, {}});
  return are_wanted ? logprobs_.data() : nullptr;
}

std::vector<std::byte> Stream::save() {
  std::vector<std::byte> state(instance_.measure(position_));
  as_blocks(state, [&](const tf_snapshot_bytes& bytes) { instance_.save(lane_, bytes); });
  return state;
}

void Stream::restore(uint32_t position, std::span<std::byte> state) {
  as_blocks(state, [&](const tf_snapshot_bytes& bytes) { instance_.restore(lane_, position, bytes); });
  position_ = position;
}

const tf_window* Stream::offer(uint32_t right, uint32_t wrong) {
  const uint32_t vocab = instance_.plan().vocab_size;
  right_ = std::min(right, prompt_length_ + steps_ - position_);
  offered_.assign(tokens_.begin() + position_, tokens_.begin() + position_ + right_);
  for (uint32_t i = 0; i < wrong; ++i) offered_.push_back(static_cast<int32_t>((position_ + i) % vocab));
  drawn_.assign(offered_.size(), 0);
  logits_.assign(offered_.size() * vocab, std::numeric_limits<float>::quiet_NaN());
  window_ = {TF_WINDOW_SIZE,  lane_,      right_ + wrong,
             offered_.data(), &sampling_, drawn_.data(),
             logits_.data(),  nullptr,    blank_logprobs(scores_windows_, offered_.size())};
  return &window_;
}

void Stream::keep() {
  const size_t vocab = instance_.plan().vocab_size;
  for (uint32_t row = 0; row < right_; ++row) {
    const std::span<const float> logits(&logits_[row * vocab], vocab);
    if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
      throw core::InputError(fmt::format("the logits at position {} are not all written and finite", position_ + row));
    }
    rows_.push_back(hash(logits) + static_cast<uint32_t>(drawn_[row]));
    if (!scores_windows_) continue;
    require_logprobs_of(logits, logprobs_[row], drawn_[row], position_ + row);
    scores_.push_back(hash(std::span(&logprobs_[row], 1)));
  }
  instance_.keep(lane_, right_);
  position_ += right_;
}

void Stream::step() {
  const tf_window* window = offer(1);
  instance_.run_round({&window, 1});
  keep();
}

void Stream::finish() {
  while (!ended()) step();
}

void Stream::require_same_rows(const std::vector<uint64_t>& expected) const {
  if (rows_ == expected) return;
  const auto row = std::ranges::mismatch(rows_, expected).in1 - rows_.begin();
  throw core::InputError(fmt::format("the logits or the draw at position {} differ from those of plain steps, alone",
                                     prompt_length_ + row));
}

void Stream::require_same_scores(const std::vector<uint64_t>& expected) const {
  if (scores_ == expected) return;
  const auto row = std::ranges::mismatch(scores_, expected).in1 - scores_.begin();
  throw core::InputError(fmt::format("the logprobs at position {} differ with the rows around them",
                                     (scores_pieces_ ? 0 : prompt_length_) + row));
}

}  // namespace tf::check
