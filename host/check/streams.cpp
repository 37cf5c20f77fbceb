#include "host/check/streams.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <string_view>

#include "core/util/error.h"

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
    const uint32_t rows = std::min({end - position_, piece_rows, instance_.plan().max_piece_rows});
    instance_.prompt(lane_, std::span(tokens_).subspan(position_, rows));
    position_ += rows;
  }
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
  window_ = {TF_WINDOW_SIZE, lane_,         right_ + wrong, offered_.data(),
             &sampling_,     drawn_.data(), logits_.data(), nullptr};
  return &window_;
}

void Stream::keep() {
  const size_t vocab = instance_.plan().vocab_size;
  for (uint32_t row = 0; row < right_; ++row) {
    const std::span<const float> logits(&logits_[row * vocab], vocab);
    if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
      throw core::InputError(fmt::format("the logits at position {} are not all written and finite", position_ + row));
    }
    const std::string_view bytes(reinterpret_cast<const char*>(logits.data()), logits.size_bytes());
    rows_.push_back(std::hash<std::string_view>()(bytes) + static_cast<uint32_t>(drawn_[row]));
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

}  // namespace tf::check
