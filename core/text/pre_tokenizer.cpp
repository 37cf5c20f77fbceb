#include "core/text/pre_tokenizer.h"

#include <string>

namespace tf::core {

PreTokenizer::PreTokenizer(std::span<const SplitRule> rules) {
  for (const SplitRule& rule : rules) {
    steps_.push_back({rule, std::nullopt});
    if (!rule.pattern.empty()) steps_.back().pattern.emplace(rule.pattern, rule.literal);
  }
}

void PreTokenizer::split(std::string_view piece, size_t step_index, const Visit& visit) const {
  if (piece.empty()) return;
  if (step_index == steps_.size()) {
    visit(piece);
    return;
  }
  const Step& step = steps_[step_index];
  std::string prefixed;
  if (step.rule.prefix_space && !piece.starts_with(' ')) piece = prefixed.append(" ").append(piece);

  size_t gap = 0;
  if (step.pattern) {
    step.pattern->for_each_match(piece, [&](size_t begin, size_t end) {
      if (step.rule.keep_gaps) split(piece.substr(gap, begin - gap), step_index + 1, visit);
      if (step.rule.keep_matches) split(piece.substr(begin, end - begin), step_index + 1, visit);
      gap = end;
    });
  }
  if (step.rule.keep_gaps) split(piece.substr(gap), step_index + 1, visit);
}

}  // namespace tf::core
