// What a request may ask of its draws besides sampling, and what it may learn of them.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace tf::core {

// Presence and frequency count the reply's tokens, and repetition the prompt's as well.
struct Penalties {
  float presence = 0;    // taken once from the logit of a token that has come
  float frequency = 0;   // taken each time that it has
  float repetition = 1;  // divides such a token's logit, or multiplies it if it is negative
};

struct LogitBias {
  int32_t token = 0;
  float bias = 0;
};

inline constexpr uint32_t kMaxTopLogprobs = 20;

// Bit id % 32 of word id / 32 allows id.
using TokenMask = std::vector<uint32_t>;

// Says which tokens may follow a reply so far, from that reply alone. Both methods may throw, which fails the request.
class Guide {
 public:
  virtual ~Guide() = default;
  // Null: any. Otherwise it covers the model's vocabulary, and allows some token.
  virtual std::shared_ptr<const TokenMask> allowed() const = 0;
  // The guide for the reply with one more token, an allowed one. Null: all tokens are allowed from there on.
  virtual std::shared_ptr<const Guide> after(int32_t token) const = 0;
};

}  // namespace tf::core
