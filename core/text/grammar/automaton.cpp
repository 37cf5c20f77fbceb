#include "core/text/grammar/automaton.h"

#include <algorithm>
#include <unordered_map>

#include "core/text/grammar/pattern.h"

namespace tf::core::grammar {
namespace {

constexpr char32_t kFirstSurrogate = 0xD800;
constexpr char32_t kPastSurrogates = 0xE000;

Terms::Id any_of(const std::vector<std::string_view>& texts, Terms& terms) {
  std::u32string ways;
  for (const std::string_view text : texts) {
    const std::u32string characters = characters_of(text);
    Terms::Id rest = Terms::kEmpty;
    for (auto at = characters.rbegin(); at != characters.rend(); ++at) {
      rest = terms.sequence(terms.one_of({{*at, *at}}), rest);
    }
    ways += rest;
  }
  return terms.either(ways);
}

Terms::Id term_of(const TextRule& rule, Terms& terms) {
  std::u32string barred{any_of(rule.barred_texts, terms)};
  for (const std::string_view pattern : rule.barred_patterns) barred += parse_pattern(pattern, terms);
  std::u32string wanted{terms.other_than(terms.either(barred))};
  if (!rule.texts.empty()) wanted += any_of(rule.texts, terms);
  for (const std::string_view pattern : rule.whole_patterns) wanted += parse_whole_pattern(pattern, terms);
  for (const std::string_view pattern : rule.patterns) wanted += parse_pattern(pattern, terms);
  wanted += terms.sequence(terms.repeat(terms.any_character(), rule.least_length, rule.least_length), Terms::kAnything);
  return terms.all(wanted);
}

}  // namespace

Automaton::Automaton(const TextRule& rule, Budget& budget) {
  Terms terms(budget);
  std::vector<Terms::Id> states = {term_of(rule, terms)};
  const std::vector<char32_t> samples = find_classes(terms.sets(), budget);
  std::unordered_map<Terms::Id, uint32_t> state_of = {{states[0], 0}};
  for (size_t state = 0; state < states.size(); ++state) {
    budget.spend(4 + classes_);
    distances_.push_back(terms.matches_empty(states[state]) ? 0 : kUnlimited);
    for (size_t index = 0; index < classes_; ++index) {
      const Terms::Id rest = index == 0 ? Terms::kNothing : terms.after(states[state], samples[index]);
      const auto [entry, is_new] = state_of.try_emplace(rest, states.size());
      if (is_new) states.push_back(rest);
      next_.push_back(entry->second);
    }
  }
  measure_distances();
  find_outlooks();
}

std::vector<char32_t> Automaton::find_classes(const std::vector<std::u32string_view>& sets, Budget& budget) {
  span_starts_ = {0, kFirstSurrogate, kPastSurrogates};
  for (const std::u32string_view edges : sets) span_starts_.insert(span_starts_.end(), edges.begin(), edges.end());
  std::erase(span_starts_, kLastCharacter + 1);
  std::ranges::sort(span_starts_);
  span_starts_.erase(std::unique(span_starts_.begin(), span_starts_.end()), span_starts_.end());
  budget.spend(sets.size() * span_starts_.size() / 8);

  std::vector<char32_t> samples = {kFirstSurrogate};
  std::unordered_map<std::vector<bool>, uint32_t> class_of_sets;
  for (const char32_t start : span_starts_) {
    if (start >= kFirstSurrogate && start < kPastSurrogates) {
      class_of_span_.push_back(0);
      continue;
    }
    std::vector<bool> is_in(sets.size());
    for (size_t i = 0; i < sets.size(); ++i) is_in[i] = is_within(sets[i], start);
    const auto [entry, is_new] = class_of_sets.try_emplace(std::move(is_in), samples.size());
    if (is_new) samples.push_back(start);
    class_of_span_.push_back(entry->second);
  }
  classes_ = samples.size();
  for (char32_t character = 0; character < ascii_.size(); ++character) {
    ascii_[character] = class_of_span_[span_of(character)];
  }
  return samples;
}

void Automaton::measure_distances() {
  std::vector<std::vector<uint32_t>> sources(distances_.size());
  for (size_t edge = 0; edge < next_.size(); ++edge) sources[next_[edge]].push_back(edge / classes_);
  std::vector<uint32_t> reached;
  for (uint32_t state = 0; state < distances_.size(); ++state) {
    if (distances_[state] == 0) reached.push_back(state);
  }
  for (size_t i = 0; i < reached.size(); ++i) {
    farthest_ = distances_[reached[i]];
    for (const uint32_t source : sources[reached[i]]) {
      if (distances_[source] != kUnlimited) continue;
      distances_[source] = farthest_ + 1;
      reached.push_back(source);
    }
  }
}

void Automaton::find_outlooks() {
  outlooks_.resize(distances_.size());
  for (uint32_t ahead = 0; ahead <= kOutlook; ++ahead) {
    const std::vector<uint64_t> nearer = outlooks_;
    for (size_t state = 0; state < outlooks_.size(); ++state) {
      uint64_t hash = distances_[state] != kUnlimited ? 1 : 0;
      for (size_t index = 0; index < classes_; ++index) hash = mix_in(hash, nearer[next_[state * classes_ + index]]);
      outlooks_[state] = hash;
    }
  }
}

size_t Automaton::span_of(char32_t character) const {
  return std::ranges::upper_bound(span_starts_, character) - span_starts_.begin() - 1;
}

uint32_t Automaton::distance_after(uint32_t state, char32_t first, char32_t last) const {
  uint32_t least = kUnlimited;
  for (size_t span = span_of(first); span < span_starts_.size() && span_starts_[span] <= last; ++span) {
    least = std::min(least, distances_[next_[state * classes_ + class_of_span_[span]]]);
  }
  return least;
}

uint32_t Automaton::read(std::u32string_view text) const {
  uint32_t state = 0;
  for (const char32_t character : text) state = next(state, character);
  return state;
}

}  // namespace tf::core::grammar
