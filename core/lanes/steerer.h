#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "abi/generate.h"
#include "core/lanes/request.h"

namespace tf::core {

// The steering of one draw: a function of the request and the reply so far, whichever way that reply was reached. A
// copy looks ahead along drafts. Both the constructor and `push` throw what the guide throws.
class Steerer {
 public:
  Steerer(const Request& request, std::span<const int32_t> prompt);

  // Moves on past a token that it allows.
  void push(int32_t token);

  bool allows(int32_t token) const { return mask_ == nullptr || is_allowed(mask_->data(), token); }
  bool steers() const { return mask_ != nullptr || !tokens_.empty(); }
  // Points into this object.
  tf_steering abi() const;

 private:
  // Its place in the lists.
  size_t list(int32_t token);

  Penalties wanted_;
  std::shared_ptr<const Guide> guide_;
  std::shared_ptr<const TokenMask> mask_;
  std::vector<int32_t> tokens_;  // ascending
  std::vector<float> penalties_;
  std::vector<float> biases_;
  std::vector<uint8_t> is_in_reply_;
};

// Throws InputError for a penalty, a bias or a number of alternatives that is out of range.
void check_steering(const Request& request, uint32_t vocab_size);

}  // namespace tf::core
