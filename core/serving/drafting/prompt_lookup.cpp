#include "core/serving/drafting/prompt_lookup.h"

#include <algorithm>
#include <bit>

namespace tf::core {
namespace {

// The short key finds a match early; the long one finds the right one among many.
constexpr std::array<size_t, 2> kKeyLengths = {3, 8};
constexpr size_t kLongMatch = 32;
constexpr size_t kSlotsPerToken = 4;

// Where each length's score starts, and how many trials that is worth.
constexpr std::array kFirstGuess = {0.2, 0.35, 0.6, 0.85, 0.95};
constexpr double kFirstGuessWeight = 3;
constexpr double kMemory = 0.95;

size_t length_class(size_t matched) { return std::bit_width(std::clamp<size_t>(matched, 2, kLongMatch)) - 2; }

}  // namespace

void PromptLookup::follow(std::span<const int32_t> tokens) {
  if (seen_ == 0) seen_ = tokens.size() - 1;
  while (seen_ < tokens.size()) {
    if (matched_ > 0) {
      score(tokens[source_], tokens[seen_]);
      matched_ = tokens[source_++] == tokens[seen_] ? matched_ + 1 : 0;
    }
    index_through(tokens, seen_++);
    if (matched_ < kLongMatch) find_match(tokens.first(seen_));
  }
}

std::vector<double> PromptLookup::chances(uint32_t depth) const {
  std::vector<double> chances;
  double chance = 1;
  while (matched_ > 0 && chances.size() < depth) {
    const size_t kind = length_class(matched_ + chances.size());
    chance *= (scores_[kind].hits + kFirstGuessWeight * kFirstGuess[kind]) / (scores_[kind].trials + kFirstGuessWeight);
    chances.push_back(chance);
  }
  return chances;
}

std::vector<int32_t> PromptLookup::drafts(std::span<const int32_t> tokens, uint32_t depth) const {
  std::vector<int32_t> drafts;
  for (size_t from = source_; matched_ > 0 && drafts.size() < depth; ++from) {
    drafts.push_back(from < tokens.size() ? tokens[from] : drafts[from - tokens.size()]);
  }
  return drafts;
}

void PromptLookup::index_through(std::span<const int32_t> tokens, size_t end) {
  if (ends_.size() < kSlotsPerToken * tokens.size()) {
    ends_.assign(std::bit_ceil(kSlotsPerToken * (tokens.size() + 256)), 0);
    indexed_ = 0;
  }
  while (indexed_ < end) {
    ++indexed_;
    for (const size_t length : kKeyLengths) {
      if (indexed_ >= length) ends_[slot(tokens, indexed_, length)] = static_cast<uint32_t>(indexed_);
    }
  }
}

// Slots collide, so a candidate counts only for as far as its tokens really match.
void PromptLookup::find_match(std::span<const int32_t> tokens) {
  for (const size_t length : kKeyLengths) {
    if (tokens.size() < length) continue;
    const size_t end = ends_[slot(tokens, tokens.size(), length)];
    size_t matched = 0;
    while (matched < std::min(end, kLongMatch) && tokens[end - 1 - matched] == tokens[tokens.size() - 1 - matched]) {
      ++matched;
    }
    if (matched >= kKeyLengths.front() && matched > matched_) {
      source_ = end;
      matched_ = matched;
    }
  }
}

void PromptLookup::score(int32_t guess, int32_t token) {
  Score& score = scores_[length_class(matched_)];
  score.hits = kMemory * score.hits + (guess == token ? 1 : 0);
  score.trials = kMemory * score.trials + 1;
}

size_t PromptLookup::slot(std::span<const int32_t> tokens, size_t end, size_t length) const {
  uint64_t hash = length;
  for (const int32_t token : tokens.subspan(end - length, length)) {
    hash = (hash + static_cast<uint32_t>(token)) * 0x9E3779B97F4A7C15;
  }
  return (hash >> 32) & (ends_.size() - 1);
}

}  // namespace tf::core
