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
// It starts from symbols, which are the word's bytes or its characters, and yields only ordinary and fallback tokens.
// Its time is linear in the word, which may be a whole text.
class Bpe {
 public:
  // The spec must outlive this. A long word is merged `window` symbols at a time, which never changes the result.
  explicit Bpe(const TokenizerSpec& spec, size_t window = 1024);

  // Returns the work done, as the number of symbols that went through merging, some of them more than once.
  // `watch` is told the size of `ids` before each window.
  size_t encode(std::string_view word, std::vector<int32_t>& ids, const std::function<void(size_t)>& watch = {}) const;

  // The ordinary or fallback token that is spelled so.
  std::optional<int32_t> find_token(std::string_view spelling) const;

 private:
  struct Outcome {
    uint32_t rank = 0;
    int32_t id = 0;
  };

  std::vector<int32_t> spell(std::string_view word) const;
  size_t symbols_in(int32_t id) const;
  std::vector<int32_t> merge(std::span<const int32_t> symbols) const;

  const TokenizerSpec& spec_;
  size_t window_;
  boost::unordered_flat_map<std::string_view, int32_t> ids_;
  boost::unordered_flat_map<uint64_t, Outcome> merges_;
  std::array<int32_t, 256> byte_ids_{};  // an ordinary token if there is one, else the fallback
};

}  // namespace tf::core
