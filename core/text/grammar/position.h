#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/grammar/characters.h"
#include "core/text/grammar/grammar.h"
#include "core/text/grammar/hash_set.h"
#include "core/text/grammar/used_keys.h"

namespace tf::core::grammar {

// A place in a JSON document, from which a document that the grammar allows can always be completed. All readings of a
// document agree on where its values begin and end, so it holds a set of them for each open value, and never a set of
// stacks.
class Position {
 public:
  // The grammar outlives it.
  explicit Position(const Grammar& grammar);

  // False if nothing goes on so, and the position is then spoilt.
  bool push(uint8_t byte);
  bool push(std::string_view bytes);
  bool may_end() const;
  // Ends an open number or word. False unless a whole value has then just been read.
  bool end_value();
  uint32_t depth() const { return level_->depth; }

  // The readings of an open string, between its characters, if they alone decide which characters may follow;
  // otherwise none.
  std::span<const Reading> open_string() const;
  // Drops those that are not literals. False if none is left.
  bool keep_literals();
  // Equal for positions from which the same texts of up to `horizon` bytes can be read.
  uint64_t key(uint32_t horizon) const;
  const Grammar& grammar() const { return *grammar_; }

 private:
  enum class Expect : uint8_t { kValue, kFirstItem, kFirstKey, kKey, kColon, kNext, kInKey, kInString, kInWord };

  // An open array or object.
  struct Level {
    std::shared_ptr<const Level> outer;
    uint32_t depth = 0;
    std::vector<Reading> readings;
    bool is_unique = false;  // some reading is
    HashSet seen = {};       // then, the hashes of its items
    UsedKeys keys = {};
    uint64_t hash = 0;
  };

  bool push_blank(uint8_t byte);
  bool push_mark(uint8_t byte);
  bool push_to_string(uint8_t byte);
  bool push_to_word(uint8_t byte);
  bool takes_any(CharacterReader::Span span) const;

  bool is_in_object() const;
  bool fits(ChoiceId choice) const;
  bool is_repeat(const Array& array, uint64_t hash) const;
  template <typename Use>
  void for_each_member(const Reading& reading, Use use) const;
  // The choice for the value that comes next or is open; kUnlimited if there can be none.
  ChoiceId awaited(const Reading& reading) const;
  bool has_more() const;

  bool open_key();
  bool open_value(uint8_t byte);
  void sort_scalar();
  bool has_text() const;
  void enter(Level level);
  // These take `scalar_` as the readings that are complete.
  bool finish_key();
  bool finish_value();
  bool finish_scalar();
  bool close(uint8_t bracket);

  const Grammar* grammar_;
  std::shared_ptr<const Level> level_;
  std::vector<Reading> scalar_;  // of an open key, string or word, by ascending shape
  uint64_t scalar_hash_ = 0;
  std::u32string key_;  // as far as it is read, if a reading of it can run out
  bool keeps_key_ = false;
  CharacterReader characters_;
  NumberText number_;
  uint16_t blanks_ = 0;
  Expect expect_ = Expect::kValue;
};

}  // namespace tf::core::grammar
