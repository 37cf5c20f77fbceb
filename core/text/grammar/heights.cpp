#include "core/text/grammar/heights.h"

#include <utility>

namespace tf::core::grammar {
namespace {

// That of the highest thing that it must hold.
uint32_t inner_height(const Array& array, const std::vector<Choice>& choices) {
  uint32_t height = array.least <= array.most ? 0 : kUnlimited;
  for (size_t i = 0; i < std::min<size_t>(array.least, array.items.size()); ++i) {
    height = std::max(height, choices[array.items[i]].height);
  }
  return height;
}

uint32_t inner_height(const Object& object, const std::vector<Choice>& choices) {
  uint32_t required = 0;
  uint32_t highest_required = 0;
  uint32_t lowest = kUnlimited;
  for (const Member& member : object.members) {
    lowest = std::min(lowest, choices[member.value].height);
    if (!member.is_required) continue;
    ++required;
    highest_required = std::max(highest_required, choices[member.value].height);
  }
  if (std::max(required, object.least) > object.most) return kUnlimited;
  return object.least > 0 ? lowest : highest_required;
}

uint32_t height_of(const Shape& shape, const std::vector<Choice>& choices) {
  const auto* array = std::get_if<Array>(&shape);
  const auto* object = std::get_if<Object>(&shape);
  if (array == nullptr && object == nullptr) return 0;
  const uint32_t inner = array != nullptr ? inner_height(*array, choices) : inner_height(*object, choices);
  return inner == kUnlimited ? inner : inner + 1;
}

}  // namespace

// Each pass settles the next height.
void measure_heights(Grammar& grammar) {
  grammar.heights.assign(grammar.shapes.size(), kUnlimited);
  bool has_changed = true;
  for (uint32_t pass = 0; has_changed && pass <= kMaxDepth; ++pass) {
    has_changed = false;
    for (size_t id = 0; id < grammar.shapes.size(); ++id) {
      const uint32_t height = height_of(grammar.shapes[id], grammar.choices);
      has_changed = std::exchange(grammar.heights[id], height) != height || has_changed;
    }
    for (Choice& choice : grammar.choices) {
      for (const ShapeId shape : choice.shapes) choice.height = std::min(choice.height, grammar.heights[shape]);
    }
  }
}

}  // namespace tf::core::grammar
