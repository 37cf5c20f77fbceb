#pragma once

#include <cstdint>
#include <string_view>

#include "core/text/grammar/characters.h"
#include "core/text/grammar/grammar.h"
#include "core/text/grammar/hash_set.h"

namespace tf::core::grammar {

// The keys that an open object has had, other than its named ones. None may come again; and where a pattern or a length
// allows only so many, a key must not begin in a way that leads to used ones alone. It costs nothing to copy.
//
// A key, or its start, is given as its hash: kEmpty with each character mixed in.
class UsedKeys {
 public:
  static constexpr uint64_t kEmpty = 1;

  // Whether some of its strings cannot be made longer.
  static bool can_run_out(const Text& text) { return text.automaton || text.most != kUnlimited; }

  bool has(uint64_t key) const { return marks_.contains(key); }
  void add(uint64_t key) { marks_.insert(key); }
  // After add(), for each shape that the key fits and that can run out.
  void close_ways(const Text& text, ShapeId shape, std::u32string_view key);

  // Whether every key of that shape which starts so is used.
  bool is_dead_end(ShapeId shape, uint64_t start) const;
  // False if nothing that starts so is a dead end.
  bool is_near_dead_end(uint64_t start) const;
  // Whether one of `span` can follow a start that the text's reading has come to, and lead to an unused key.
  bool leads_on(const Text& text, const Reading& reading, uint64_t start, CharacterReader::Span span) const;

  // Equal for equal sets.
  uint64_t key() const { return marks_.key(); }

 private:
  HashSet marks_;
};

}  // namespace tf::core::grammar
