#include "core/text/grammar/position.h"

#include <algorithm>
#include <utility>

namespace tf::core::grammar {
namespace {

constexpr uint16_t kNoMoreBlanks = UINT16_MAX;
constexpr uint32_t kBlanksPerLevel = 4;

bool is_word_byte(uint8_t byte) {
  return (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'z') || byte == '-' || byte == '+' || byte == '.' ||
         byte == 'E';
}

bool may_start_with(const Shape& shape, uint8_t byte) {
  if (const auto* literal = std::get_if<Literal>(&shape)) return byte == (literal->is_string ? '"' : literal->text[0]);
  if (std::holds_alternative<NumberRange>(shape)) return byte == '-' || (byte >= '0' && byte <= '9');
  if (std::holds_alternative<Text>(shape)) return byte == '"';
  return std::holds_alternative<Array>(shape) ? byte == '[' : byte == '{';
}

bool has_shape(const std::vector<Reading>& readings, ShapeId shape) {
  return std::ranges::binary_search(readings, shape, {}, &Reading::shape);
}

// Keeps the readings for which `advance`, which may change them, holds. False if there is none.
template <typename Advance>
bool keep_if(std::vector<Reading>& readings, Advance advance) {
  size_t kept = 0;
  for (Reading reading : readings) {
    if (advance(reading)) readings[kept++] = reading;
  }
  readings.resize(kept);
  return kept > 0;
}

}  // namespace

Position::Position(const Grammar& grammar) : grammar_(&grammar) { enter({nullptr, 0, {{grammar.root}}, false, {}}); }

bool Position::push(std::string_view bytes) {
  return std::ranges::all_of(bytes, [&](char byte) { return push(static_cast<uint8_t>(byte)); });
}

bool Position::push(uint8_t byte) {
  if (expect_ == Expect::kInKey || expect_ == Expect::kInString) return push_to_string(byte);
  if (expect_ == Expect::kInWord) {
    if (is_word_byte(byte)) return push_to_word(byte);
    if (std::string_view(",]} \n").find(static_cast<char>(byte)) == std::string_view::npos || !finish_scalar())
      return false;
  }
  if (byte == ' ' || byte == '\n' || byte == '\t') return push_blank(byte);
  if (std::exchange(blanks_, 0) != 0 && byte == ',') return false;
  return push_mark(byte);
}

bool Position::may_end() const { return level_->depth == 0 && Position(*this).end_value(); }

bool Position::end_value() { return expect_ == Expect::kNext || (expect_ == Expect::kInWord && finish_scalar()); }

// A gap is a space, or a new line with an indent that suits its depth, and never comes before a colon or a comma. So no
// reply runs on in white space.
bool Position::push_blank(uint8_t byte) {
  if (level_->depth == 0 || (blanks_ == 0 ? byte == '\t' : byte == '\n')) return false;
  if (blanks_ > kBlanksPerLevel * level_->depth || expect_ == Expect::kColon) return false;
  if (blanks_ == 0 && expect_ == Expect::kNext && !Position(*this).close(is_in_object() ? '}' : ']')) return false;
  blanks_ = blanks_ == 0 && byte == ' ' ? kNoMoreBlanks : blanks_ + 1;
  return true;
}

bool Position::push_mark(uint8_t byte) {
  const bool is_bracket = byte == ']' || byte == '}';
  switch (expect_) {
    case Expect::kFirstKey:
    case Expect::kKey:
      return is_bracket && expect_ == Expect::kFirstKey ? close(byte) : byte == '"' && open_key();
    case Expect::kColon:
      expect_ = Expect::kValue;
      return byte == ':';
    case Expect::kNext:
      if (is_bracket) return close(byte);
      expect_ = is_in_object() ? Expect::kKey : Expect::kValue;
      return byte == ',' && has_more();
    default:
      return is_bracket && expect_ == Expect::kFirstItem ? close(byte) : open_value(byte);
  }
}

bool Position::push_to_string(uint8_t byte) {
  const CharacterReader::Result result = characters_.push(byte);
  if (result == CharacterReader::Result::kRefused) return false;
  if (result == CharacterReader::Result::kClosed) return finish_scalar();
  if (result == CharacterReader::Result::kPending) {
    return std::ranges::any_of(characters_.candidates(), [&](CharacterReader::Span span) { return takes_any(span); });
  }
  const char32_t character = characters_.character();
  scalar_hash_ = mix_in(scalar_hash_, character);
  const bool is_key = expect_ == Expect::kInKey;
  if (is_key && keeps_key_) key_ += character;
  return keep_if(scalar_, [&](Reading& reading) {
    const Shape& shape = grammar_->shapes[reading.shape];
    if (const auto* literal = std::get_if<Literal>(&shape)) {
      return reading.count < literal->text.size() && literal->text[reading.count++] == character;
    }
    return std::get<Text>(shape).advance(reading, character) &&
           !(is_key && level_->keys.is_dead_end(reading.shape, scalar_hash_));
  });
}

bool Position::takes_any(CharacterReader::Span span) const {
  return span.first <= span.last && std::ranges::any_of(scalar_, [&](const Reading& reading) {
           const Shape& shape = grammar_->shapes[reading.shape];
           if (const auto* literal = std::get_if<Literal>(&shape)) {
             return reading.count < literal->text.size() && literal->text[reading.count] >= span.first &&
                    literal->text[reading.count] <= span.last;
           }
           const auto& text = std::get<Text>(shape);
           return expect_ == Expect::kInKey && level_->keys.is_near_dead_end(scalar_hash_)
                      ? level_->keys.leads_on(text, reading, scalar_hash_, span)
                      : text.takes_any(reading, span.first, span.last);
         });
}

bool Position::push_to_word(uint8_t byte) {
  number_.push(static_cast<char>(byte));
  scalar_hash_ = mix_in(scalar_hash_, byte);
  const bool goes_on = keep_if(scalar_, [&](Reading& reading) {
    const Shape& shape = grammar_->shapes[reading.shape];
    const auto* literal = std::get_if<Literal>(&shape);
    if (literal == nullptr) return number_.may_end_up_in(std::get<NumberRange>(shape));
    return reading.count < literal->text.size() && literal->text[reading.count++] == byte;
  });
  if (!goes_on || !level_->seen.contains(scalar_hash_)) return goes_on;
  // A number that has come before must be able to grow, unless some reading lets it come again.
  return Position(*this).finish_scalar() || std::ranges::any_of(std::string_view("0123456789.e"), [&](char more) {
           return Position(*this).push_to_word(more);
         });
}

bool Position::is_in_object() const {
  return std::holds_alternative<Object>(grammar_->shapes[level_->readings[0].shape]);
}

bool Position::fits(ChoiceId choice) const { return grammar_->choices[choice].height <= kMaxDepth - level_->depth; }

bool Position::is_repeat(const Array& array, uint64_t hash) const {
  return array.is_unique && level_->seen.contains(hash);
}

// Gives `use` the index of each member that may come next, until it returns true.
template <typename Use>
void Position::for_each_member(const Reading& reading, Use use) const {
  const auto& object = std::get<Object>(grammar_->shapes[reading.shape]);
  for (uint32_t index = std::min(reading.state, object.named); index < object.members.size(); ++index) {
    const Member& member = object.members[index];
    const bool may_come =
        member.is_required || (fits(member.value) && reading.count + member.required_from < object.most &&
                               !level_->keys.is_dead_end(member.key, UsedKeys::kEmpty));
    if ((may_come && use(index, member)) || member.is_required) return;
  }
}

ChoiceId Position::awaited(const Reading& reading) const {
  const Shape& shape = grammar_->shapes[reading.shape];
  if (const auto* object = std::get_if<Object>(&shape)) return object->members[reading.state - 1].value;
  const auto& array = std::get<Array>(shape);
  return reading.count < array.most && fits(array.item(reading.count)) ? array.item(reading.count) : kUnlimited;
}

bool Position::has_more() const {
  if (expect_ == Expect::kValue && level_->is_unique) {
    return std::ranges::any_of(std::string_view("\"tfn-0123456789[{"),
                               [&](char byte) { return Position(*this).open_value(byte); });
  }
  return std::ranges::any_of(level_->readings, [&](const Reading& reading) {
    if (expect_ == Expect::kValue) return awaited(reading) != kUnlimited;
    bool found = false;
    for_each_member(reading, [&](uint32_t /*index*/, const Member& /*member*/) { return found = true; });
    return found;
  });
}

bool Position::open_key() {
  scalar_.clear();
  for (const Reading& reading : level_->readings) {
    for_each_member(reading, [&](uint32_t /*index*/, const Member& member) {
      scalar_.push_back({member.key});
      return false;
    });
  }
  sort_scalar();
  scalar_hash_ = UsedKeys::kEmpty;
  keeps_key_ = std::ranges::any_of(scalar_, [&](const Reading& reading) {
    const auto* text = std::get_if<Text>(&grammar_->shapes[reading.shape]);
    return text != nullptr && UsedKeys::can_run_out(*text);
  });
  expect_ = Expect::kInKey;
  return !scalar_.empty();
}

bool Position::open_value(uint8_t byte) {
  if (byte != '"' && byte != '[' && byte != '{' && !is_word_byte(byte)) return false;
  scalar_.clear();
  ChoiceId last_choice = kUnlimited;
  for (const Reading& reading : level_->readings) {
    const ChoiceId choice = awaited(reading);
    if (choice == kUnlimited) continue;
    if (std::exchange(last_choice, choice) == choice && !level_->is_unique) continue;
    const auto* array = std::get_if<Array>(&grammar_->shapes[reading.shape]);
    for (const ShapeId id : grammar_->choices[choice].shapes) {
      if (!may_start_with(grammar_->shapes[id], byte) || grammar_->heights[id] > kMaxDepth - level_->depth) continue;
      const auto* literal = std::get_if<Literal>(&grammar_->shapes[id]);
      if (array == nullptr || literal == nullptr || !is_repeat(*array, literal->hash)) scalar_.push_back({id});
    }
  }
  if (scalar_.empty()) return false;
  sort_scalar();
  if (byte == '[' || byte == '{') {
    enter({level_, level_->depth + 1, std::exchange(scalar_, {}), false, {}});
    expect_ = byte == '[' ? Expect::kFirstItem : Expect::kFirstKey;
    return true;
  }
  scalar_hash_ = byte == '"' ? 1 : 0;
  number_ = {};
  expect_ = byte == '"' ? Expect::kInString : Expect::kInWord;
  return byte == '"' || push_to_word(byte);
}

void Position::sort_scalar() {
  std::ranges::sort(scalar_, {}, &Reading::shape);
  const auto same_shape = [](const Reading& a, const Reading& b) { return a.shape == b.shape; };
  scalar_.erase(std::unique(scalar_.begin(), scalar_.end(), same_shape), scalar_.end());
}

bool Position::has_text() const {
  return std::ranges::any_of(
      scalar_, [&](const Reading& reading) { return std::holds_alternative<Text>(grammar_->shapes[reading.shape]); });
}

void Position::enter(Level level) {
  level.hash = level.outer ? level.outer->hash : 0;
  level.is_unique = false;
  for (const Reading& reading : level.readings) {
    level.hash = mix_in(mix_in(level.hash, reading.shape), uint64_t{reading.state} << 32 | reading.count);
    const auto* array = std::get_if<Array>(&grammar_->shapes[reading.shape]);
    level.is_unique = level.is_unique || (array != nullptr && array->is_unique);
  }
  level.hash = mix_in(level.hash, level.depth + level.seen.key() + level.keys.key());
  level_ = std::make_shared<const Level>(std::move(level));
}

// Counts stop where they no longer matter, so that positions recur.
bool Position::finish_key() {
  Level level = *level_;
  keep_if(level.readings, [&](Reading& reading) {
    uint32_t state = 0;
    for_each_member(reading, [&](uint32_t index, const Member& member) {
      if (has_shape(scalar_, member.key)) state = index + 1;
      return state != 0;
    });
    const bool counts = std::get<Object>(grammar_->shapes[reading.shape]).most != kUnlimited;
    reading = {reading.shape, state, counts ? reading.count + 1 : 1};
    return state != 0;
  });
  if (has_text()) level.keys.add(scalar_hash_);
  for (const Reading& reading : scalar_) {
    const auto* text = std::get_if<Text>(&grammar_->shapes[reading.shape]);
    if (text != nullptr && UsedKeys::can_run_out(*text)) level.keys.close_ways(*text, reading.shape, key_);
  }
  key_.clear();
  enter(std::move(level));
  scalar_.clear();
  expect_ = Expect::kColon;
  return true;
}

bool Position::finish_value() {
  Level level = *level_;
  const bool goes_on = keep_if(level.readings, [&](Reading& reading) {
    const ChoiceId choice = awaited(reading);
    if (choice == kUnlimited) return false;
    const std::vector<ShapeId>& shapes = grammar_->choices[choice].shapes;
    if (std::ranges::none_of(scalar_,
                             [&](const Reading& done) { return std::ranges::binary_search(shapes, done.shape); })) {
      return false;
    }
    const auto* array = std::get_if<Array>(&grammar_->shapes[reading.shape]);
    if (array == nullptr) return true;
    if (array->most != kUnlimited || reading.count < std::max<size_t>(array->least, array->items.size() - 1))
      ++reading.count;
    return !is_repeat(*array, scalar_hash_);
  });
  if (!goes_on) return false;
  if (level.is_unique) level.seen.insert(scalar_hash_);
  enter(std::move(level));
  scalar_.clear();
  expect_ = Expect::kNext;
  return true;
}

bool Position::finish_scalar() {
  const bool is_complete = keep_if(scalar_, [&](const Reading& reading) {
    const Shape& shape = grammar_->shapes[reading.shape];
    if (const auto* literal = std::get_if<Literal>(&shape)) return reading.count == literal->text.size();
    const auto* text = std::get_if<Text>(&shape);
    if (text == nullptr) return number_.is_in(std::get<NumberRange>(shape));
    return text->is_complete(reading) && !(expect_ == Expect::kInKey && level_->keys.has(scalar_hash_));
  });
  return is_complete && (expect_ == Expect::kInKey ? finish_key() : finish_value());
}

bool Position::close(uint8_t bracket) {
  if (level_->depth == 0) return false;
  scalar_ = level_->readings;
  const bool is_complete = keep_if(scalar_, [&](const Reading& reading) {
    const Shape& shape = grammar_->shapes[reading.shape];
    if (const auto* array = std::get_if<Array>(&shape)) return bracket == ']' && reading.count >= array->least;
    const auto& object = std::get<Object>(shape);
    return bracket == '}' && reading.count >= object.least &&
           (reading.state >= object.named || object.members[reading.state].required_from == 0);
  });
  if (!is_complete) return false;
  level_ = std::shared_ptr(level_->outer);
  return finish_value();
}

std::span<const Reading> Position::open_string() const {
  const bool is_open =
      expect_ == Expect::kInString || (expect_ == Expect::kInKey && !level_->keys.is_near_dead_end(scalar_hash_));
  return is_open && characters_.is_between_characters() ? std::span(scalar_) : std::span<const Reading>();
}

bool Position::keep_literals() {
  return keep_if(scalar_, [&](const Reading& reading) {
    return std::holds_alternative<Literal>(grammar_->shapes[reading.shape]);
  });
}

uint64_t Position::key(uint32_t horizon) const {
  uint64_t key =
      mix_in(mix_in(level_->hash, characters_.key()), uint64_t{blanks_} << 8 | static_cast<uint8_t>(expect_));
  if (expect_ == Expect::kInWord || (expect_ == Expect::kInString && level_->is_unique) ||
      (expect_ == Expect::kInKey && has_text())) {
    key = mix_in(key, scalar_hash_);
  }
  for (const Reading& reading : scalar_) {
    const auto* text = std::get_if<Text>(&grammar_->shapes[reading.shape]);
    const bool is_far_from_limits =
        text != nullptr && reading.count >= text->least &&
        text->has_room(reading.count, horizon + (text->automaton ? text->automaton->farthest() : 0));
    key = mix_in(mix_in(key, reading.shape),
                 uint64_t{reading.state} << 32 | (is_far_from_limits ? kUnlimited : reading.count));
  }
  return key;
}

}  // namespace tf::core::grammar
