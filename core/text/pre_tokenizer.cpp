#include "core/text/pre_tokenizer.h"

#include <string>

#include "core/text/normalizer.h"

namespace tf::core {

PreTokenizer::PreTokenizer(std::span<const SplitRule> rules) {
  for (const SplitRule& rule : rules) {
    steps_.push_back({rule, std::nullopt});
    if (!rule.pattern.empty()) steps_.back().pattern.emplace(rule.pattern, rule.literal);
  }
}

void PreTokenizer::split(std::string_view piece, bool is_first, size_t step_index, const Visit& visit) const {
  using Matches = SplitRule::Matches;
  using Prefixed = SplitRule::Prefixed;
  if (piece.empty()) return;
  if (step_index == steps_.size()) {
    visit(piece);
    return;
  }
  const SplitRule& rule = steps_[step_index].rule;
  std::string changed;
  if (rule.space != " ") piece = changed = replace_all(piece, {" ", rule.space});
  const bool wants_prefix =
      rule.prefixed == Prefixed::kEveryPiece || (rule.prefixed == Prefixed::kFirstPiece && is_first);
  if (wants_prefix && !piece.starts_with(rule.space)) piece = changed = std::string(rule.space).append(piece);

  size_t done = 0;
  const auto cut = [&](size_t at, bool keep) {
    if (keep) split(piece.substr(done, at - done), is_first && done == 0, step_index + 1, visit);
    done = at;
  };
  const bool keep_gaps = rule.matches != Matches::kAloneKept;
  if (const std::optional<Pattern>& pattern = steps_[step_index].pattern) {
    pattern->for_each_match(piece, [&](size_t begin, size_t end) {
      if (rule.matches != Matches::kEndPieces) cut(begin, keep_gaps);
      if (rule.matches != Matches::kStartPieces) cut(end, rule.matches != Matches::kRemoved);
    });
  }
  cut(piece.size(), keep_gaps);
}

}  // namespace tf::core
