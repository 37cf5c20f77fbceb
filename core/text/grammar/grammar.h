// A JSON schema, compiled. A place in a document has a choice of shapes, and each shape can be read in only one way.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/text/grammar/automaton.h"
#include "core/text/grammar/number.h"

namespace tf::core::grammar {

using ShapeId = uint32_t;
using ChoiceId = uint32_t;

inline constexpr uint32_t kMaxDepth = 64;  // of arrays and objects in a reply

// A shape that a value, as far as it has been read, still fits.
struct Reading {
  ShapeId shape = 0;
  uint32_t state = 0;  // a text's automaton's; in an object, one past its latest member
  uint32_t count = 0;  // of characters, items or members
};

// One string, or the spelling of one number, true, false or null.
struct Literal {
  std::u32string text;
  bool is_string = false;
  uint64_t hash = 0;  // is_string, with each character mixed in
};

// Lengths count characters.
struct Text {
  std::shared_ptr<const Automaton> automaton;  // null: any characters
  uint32_t least = 0;                          // an automaton sees to it as well
  uint32_t most = kUnlimited;

  // Whether a text of this length, which is that far from complete, can be completed.
  bool has_room(uint32_t length, uint32_t distance) const {
    return distance != kUnlimited && uint64_t{length} + distance <= most;
  }
  // False if it then cannot be completed.
  bool advance(Reading& reading, char32_t character) const {
    if (automaton) reading.state = automaton->next(reading.state, character);
    return has_room(++reading.count, automaton ? automaton->distance(reading.state) : 0);
  }
  bool takes_any(const Reading& reading, char32_t first, char32_t last) const {
    return has_room(reading.count + 1, automaton ? automaton->distance_after(reading.state, first, last) : 0);
  }
  bool is_complete(const Reading& reading) const {
    return automaton ? automaton->distance(reading.state) == 0 : reading.count >= least;
  }
};

struct Array {
  std::vector<ChoiceId> items;  // the last is for all further ones
  uint32_t least = 0;
  uint32_t most = kUnlimited;
  bool is_unique = false;  // then its items are literals, or scalars that can always go on

  ChoiceId item(uint32_t index) const { return items[std::min<size_t>(index, items.size() - 1)]; }
};

struct Member {
  ShapeId key = 0;
  ChoiceId value = 0;
  bool is_required = false;
  uint32_t required_from = 0;  // how many are required, of this and the later ones
};

// The first `named` members come once at most, in their order. The others may follow them, with ever new keys.
struct Object {
  std::vector<Member> members;
  uint32_t named = 0;
  uint32_t least = 0;  // 0 or 1
  uint32_t most = kUnlimited;
};

using Shape = std::variant<Literal, Text, NumberRange, Array, Object>;

// What following a shape costs a mask, roughly. One choice may cost kMaxWidth.
inline uint32_t width_of(const Shape& shape) {
  if (std::holds_alternative<Literal>(shape)) return 1;
  if (std::holds_alternative<Array>(shape) || std::holds_alternative<Object>(shape)) return 8;
  const auto* text = std::get_if<Text>(&shape);
  return text != nullptr && text->automaton ? 256 : 128;
}
inline constexpr uint32_t kMaxWidth = 4096;

struct Choice {
  std::vector<ShapeId> shapes;   // ascending
  uint32_t height = kUnlimited;  // the least of theirs
};

struct Grammar {
  std::vector<Shape> shapes;
  std::vector<uint32_t> heights;  // for each shape: how deep its flattest value nests; kUnlimited if it has none
  std::vector<Choice> choices;
  ShapeId root = 0;  // an array of the one document
};

}  // namespace tf::core::grammar
