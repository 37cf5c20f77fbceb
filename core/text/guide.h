#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace tf::core {

// Bit id % 32 of word id / 32 allows id.
using TokenMask = std::vector<uint32_t>;

// Constrained decoding: which tokens may come next, given the reply so far. A guide is immutable. Both methods may
// throw, which fails the request.
class Guide {
 public:
  virtual ~Guide() = default;
  // Null: any. Otherwise it covers the model's vocabulary, and allows some token.
  virtual std::shared_ptr<const TokenMask> allowed() const = 0;
  // The guide for the reply with one more token, an allowed one. Null: all tokens are allowed from there on.
  virtual std::shared_ptr<const Guide> after(int32_t token) const = 0;
};

}  // namespace tf::core
