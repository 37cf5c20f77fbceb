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

  // Words are never empty, and live only during the call.
  void for_each_word(std::string_view text, const Visit& visit) const { split(text, 0, visit); }

 private:
  struct Step {
    SplitRule rule;
    std::optional<Pattern> pattern;
  };

  void split(std::string_view piece, size_t step_index, const Visit& visit) const;

  std::vector<Step> steps_;
};

}  // namespace tf::core
