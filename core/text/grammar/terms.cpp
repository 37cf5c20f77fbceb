#include "core/text/grammar/terms.h"

#include <algorithm>

namespace tf::core::grammar {
namespace {

std::u32string edges_of(CharSet set) {
  std::ranges::sort(set);
  std::u32string edges;
  for (const auto& [first, last] : set) {
    if (edges.empty() || first > edges.back()) edges += {first, first};
    edges.back() = std::max<char32_t>(edges.back(), last + 1);
  }
  return edges;
}

}  // namespace

CharSet complement(const CharSet& set) {
  const std::u32string edges = U'\0' + edges_of(set) + char32_t{kLastCharacter + 1};
  CharSet result;
  for (size_t i = 0; i < edges.size(); i += 2) {
    if (edges[i] < edges[i + 1]) result.emplace_back(edges[i], edges[i + 1] - 1);
  }
  return result;
}

bool is_within(std::u32string_view edges, char32_t character) {
  return (std::ranges::upper_bound(edges, character) - edges.begin()) % 2 == 1;
}

Terms::Terms(Budget& budget)
    : budget_(budget), terms_{{kConstant, {}, false}, {kConstant, {}, true}, {kConstant, {}, true}} {}

Terms::Id Terms::intern(Kind kind, std::u32string parts, bool matches_empty) {
  budget_.spend(4 + parts.size() / 2);
  parts.push_back(kind);
  const auto [entry, is_new] = ids_.try_emplace(std::move(parts), terms_.size());
  if (is_new) {
    terms_.push_back({kind, {entry->first.data(), entry->first.size() - 1}, matches_empty});
    if (kind == kSet) sets_.push_back(terms_.back().parts);
  }
  return entry->second;
}

Terms::Id Terms::one_of(const CharSet& set) { return intern(kSet, edges_of(set), false); }

Terms::Id Terms::sequence(Id first, Id second) {
  if (first == kNothing || second == kEmpty) return first;
  if (second == kNothing || first == kEmpty) return second;
  return intern(kSequence, {first, second}, matches_empty(first) && matches_empty(second));
}

Terms::Id Terms::repeat(Id term, uint32_t least, uint32_t most) {
  if (most == 0) return kEmpty;
  if (matches_empty(term)) least = 0;
  return intern(kRepeat, {term, least, most}, least == 0);
}

Terms::Id Terms::other_than(Id term) {
  if (term == kNothing) return kAnything;
  if (term == kAnything) return kNothing;
  return intern(kOtherThan, {term}, !matches_empty(term));
}

// Flat, sorted and without repeats, which is what keeps a term's derivatives finite in number.
Terms::Id Terms::combine(Kind kind, std::u32string_view terms) {
  const Id neutral = kind == kEither ? kNothing : kAnything;
  const Id deciding = kind == kEither ? kAnything : kNothing;
  std::u32string parts;
  for (const Id id : terms) {
    if (id == deciding) return id;
    if (terms_[id].kind == kind) {
      parts += terms_[id].parts;
    } else if (id != neutral) {
      parts += id;
    }
  }
  budget_.spend((terms.size() + parts.size()) / 2);
  std::ranges::sort(parts);
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  if (parts.size() <= 1) return parts.empty() ? neutral : parts[0];
  const size_t empties = std::ranges::count_if(parts, [&](Id id) { return matches_empty(id); });
  const bool is_empty_too = kind == kEither ? empties > 0 : empties == parts.size();
  return intern(kind, std::move(parts), is_empty_too);
}

Terms::Id Terms::after(Id term, char32_t character) {
  const Term given = terms_[term];
  if (given.kind == kConstant) return term == kAnything ? kAnything : kNothing;
  if (given.kind == kSet) return is_within(given.parts, character) ? kEmpty : kNothing;
  if (given.kind == kSequence && terms_[given.parts[0]].kind == kSet) {
    return after(given.parts[0], character) == kEmpty ? given.parts[1] : kNothing;
  }
  const uint64_t key = uint64_t{term} << 32 | character;
  if (const auto known = derivatives_.find(key); known != derivatives_.end()) return known->second;
  budget_.spend(3);
  const Id result = derive(given, character);
  derivatives_.emplace(key, result);
  return result;
}

Terms::Id Terms::derive(const Term& term, char32_t character) {
  const std::u32string_view parts = term.parts;
  if (term.kind == kOtherThan) return other_than(after(parts[0], character));
  if (term.kind == kRepeat) {
    const Id rest =
        repeat(parts[0], std::max<uint32_t>(parts[1], 1) - 1, parts[2] == kUnlimited ? kUnlimited : parts[2] - 1);
    return each_followed_by(after(parts[0], character), rest);
  }
  if (term.kind == kSequence) {
    const Id within = each_followed_by(after(parts[0], character), parts[1]);
    return matches_empty(parts[0]) ? either(std::u32string{within, after(parts[1], character)}) : within;
  }
  std::u32string derived;
  for (const Id part : parts) derived += after(part, character);
  return combine(term.kind, derived);
}

Terms::Id Terms::each_followed_by(Id first, Id second) {
  if (terms_[first].kind != kEither) return sequence(first, second);
  std::u32string ways(terms_[first].parts);
  for (Id& way : ways) way = sequence(way, second);
  return either(ways);
}

}  // namespace tf::core::grammar
