#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/text/pattern.h"
#include "core/text/tokenizer_spec.h"

namespace tf::core {

// Cuts text into the words that BPE never merges across.
class PreTokenizer {
 public:
  using Visit = std::function<void(std::string_view word)>;

  explicit PreTokenizer(std::span<const SplitRule> rules);

  // Words are never empty, and live only during the call. `is_first`: nothing comes before `text`, not even a token.
  void for_each_word(std::string_view text, bool is_first, const Visit& visit) const {
    split(text, is_first, 0, visit);
  }

 private:
  struct Step {
    SplitRule rule;
    std::optional<Pattern> pattern;
  };

  void split(std::string_view piece, bool is_first, size_t step_index, const Visit& visit) const;

  std::vector<Step> steps_;
};

}  // namespace tf::core
