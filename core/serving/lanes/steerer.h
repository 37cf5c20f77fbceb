#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "abi/generate.h"
#include "core/serving/request.h"

namespace tf::core {

// Tracks a reply's penalties, biases and grammar mask, and gives the tf_steering for its next token. That depends only
// on the request and the reply so far, so a copy can look ahead along drafts. The constructor and `push` throw what the
// guide throws.
class Steerer {
 public:
  Steerer(const LaneRequest& request, std::span<const int32_t> prompt);

  // Moves on past a token that it allows.
  void push(int32_t token);

  bool allows(int32_t token) const { return mask_ == nullptr || is_allowed(mask_->data(), token); }
  bool steers() const { return mask_ != nullptr || !tokens_.empty(); }
  // Points into this object.
  tf_steering abi() const;

 private:
  // The token's index in the lists below.
  size_t list(int32_t token);

  Penalties wanted_;
  std::shared_ptr<const Guide> guide_;
  std::shared_ptr<const TokenMask> mask_;
  std::vector<int32_t> tokens_;  // ascending
  std::vector<float> penalties_;
  std::vector<float> biases_;
  std::vector<uint8_t> is_in_reply_;
};

}  // namespace tf::core
