#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/text/grammar/position.h"
#include "host/generation/tools/strict_tools.h"
#include "host/generation/tools/tags.h"

namespace tf::host {

// Where a body has one bare argument, or, with no key, the JSON object of them all.
struct Argument {
  struct Bytes {
    size_t begin = 0;
    size_t end = 0;

    std::string_view of(std::string_view body) const { return body.substr(begin, end - begin); }
  };

  Bytes key;
  Bytes value;
  bool is_text = false;  // otherwise JSON, or one of Python's three words
  bool lacks_end_tag = false;
};

// The parser state within the body of a strict tool call. It accepts only bytes from which a valid call can still be
// completed. It feeds the arguments as JSON to a grammar::Position, and has the same methods. An unquoted value may
// turn out to be a string, other JSON or the start of its end tag, so it tracks each reading until an end tag and its
// newline decide. The end tags of a call that text quotes decide nothing, and text that has lost its end tag ends at
// the next argument's tag or the function's end.
class CallPosition {
 public:
  // The tools outlive it.
  explicit CallPosition(const StrictTools& tools) : dialect_(&tools.dialect()), candidates_(tools.tools()) {}

  bool push(uint8_t byte);
  bool may_end() const;
  std::vector<core::grammar::Reading> open_string() const;
  bool keep_literals();
  uint64_t key(uint32_t horizon) const;
  const core::grammar::Grammar& grammar() const { return ways_.front().json.grammar(); }

  // The body names a tool that is not strict, and any text may follow.
  bool is_free() const { return has_tool_ && !candidates_[0].arguments; }
  // The argument that the last byte has ended.
  const std::optional<Argument>& just_ended() const { return just_ended_; }
  // The argument that ends only if the body does so here.
  std::optional<Argument> unended() const;

 private:
  enum class Stage : uint8_t { kDocument, kKey, kText, kValueStart, kValue, kBetween, kWhole };
  // Bare text is at the start of a line, or past a "<" there at which it could not end.
  enum class Slip : uint8_t { kNone, kLine, kBracket };

  struct Way {
    core::grammar::Position json;
    std::string_view awaited;  // comes first, and then the stage
    Stage stage;
    Argument argument = {};
    Slip slip = Slip::kNone;
    Quotes quotes = {};                    // of bare text
    bool is_quoted = false;                // an end tag, which counts only if the text cannot hold it
    std::optional<Argument> unended = {};  // the text before, which has ended without its tag if this way goes on

    bool is_whole() const { return stage == Stage::kWhole && awaited.empty(); }
    bool has_open_string() const;
  };
  using Ways = std::vector<Way>;  // of two that end together, the first counts

  bool push_to_start(uint8_t byte);
  void end_argument();
  void begin_argument(const Way& way, std::string_view separator, Ways& next) const;
  void advance(Way way, uint8_t byte, Ways& next);
  void advance_key(Way way, uint8_t byte, Ways& next) const;
  void advance_text(Way way, uint8_t byte, Ways& next) const;
  bool try_end_tag(const Way& way, uint8_t byte, Ways& next) const;
  void try_without_end_tag(const Way& way, Ways& next) const;

  const CallDialect* dialect_;
  std::span<const StrictTools::Tool> candidates_;
  bool has_tool_ = false;  // the first of them
  size_t length_ = 0;
  Ways ways_;
  std::optional<Argument> just_ended_;
};

}  // namespace tf::host
