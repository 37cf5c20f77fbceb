#pragma once

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/text/grammar/vocabulary.h"

namespace tf::core::grammar {

// The masks of one request's positions, remembered. Only one thread at a time may use it.
class Masks {
 public:
  // One of `end_tokens` follows a text that is whole.
  Masks(std::shared_ptr<const Vocabulary> vocabulary, std::vector<int32_t> end_tokens)
      : vocabulary_(std::move(vocabulary)), end_tokens_(std::move(end_tokens)) {}

  bool is_end(int32_t token) const { return std::ranges::count(end_tokens_, token) != 0; }

  // `Place` is a Position, or reads bytes as one does.
  template <typename Place>
  std::shared_ptr<const TokenMask> at(const Place& place) {
    const uint64_t key = place.key(vocabulary_->longest());
    if (const auto known = masks_.find(key); known != masks_.end()) return known->second;
    TokenMask mask = vocabulary_->allowed(place, memory_);
    if (place.may_end()) {
      for (const int32_t token : end_tokens_) allow(mask, token);
    }
    if (std::ranges::all_of(mask, [](uint32_t word) { return word == 0; })) {
      throw std::runtime_error("the model has no token that goes on as the schema requires");
    }
    if (masks_.size() == kMostMasks) masks_.clear();
    return masks_[key] = std::make_shared<const TokenMask>(std::move(mask));
  }

  template <typename Place>
  Place after(Place place, int32_t token) const {
    for (const char byte : vocabulary_->bytes(token)) {
      if (!place.push(static_cast<uint8_t>(byte))) throw std::runtime_error("a token has left the schema");
    }
    return place;
  }

 private:
  static constexpr size_t kMostMasks = 512;  // 8 MiB for 131,072 tokens

  std::shared_ptr<const Vocabulary> vocabulary_;
  std::vector<int32_t> end_tokens_;
  std::unordered_map<uint64_t, std::shared_ptr<const TokenMask>> masks_;
  Vocabulary::Memory memory_;
};

}  // namespace tf::core::grammar
