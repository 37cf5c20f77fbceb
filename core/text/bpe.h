#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/text/tokenizer_spec.h"

namespace tf::core {

// Byte-pair encoding of one word: of all neighbours that can merge, the most urgent pair does, the leftmost first.
// It yields ordinary tokens only, in time linear in the word.
class Bpe {
 public:
  // The spec must outlive this. A long word is merged `window` bytes at a time, which never changes the result.
  explicit Bpe(const TokenizerSpec& spec, size_t window = 1024);

  // Returns the work done, as the number of bytes that went through merging, some of them more than once.
  // `watch` is told the size of `ids` before each window.
  size_t encode(std::string_view word, std::vector<int32_t>& ids, const std::function<void(size_t)>& watch = {}) const;

  std::optional<int32_t> find_token(std::string_view bytes) const;

 private:
  struct Outcome {
    uint32_t rank = 0;
    int32_t id = 0;
  };

  std::vector<int32_t> spell(std::string_view word) const;
  std::vector<int32_t> merge(std::span<const int32_t> symbols) const;

  const TokenizerSpec& spec_;
  size_t window_;
  boost::unordered_flat_map<std::string_view, int32_t> ids_;
  boost::unordered_flat_map<uint64_t, Outcome> merges_;
  std::array<int32_t, 256> byte_ids_{};
};

}  // namespace tf::core
