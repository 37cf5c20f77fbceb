#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "host/generation/tools/call_position.h"
#include "host/generation/tools/call_syntax.h"
#include "host/generation/tools/tags.h"

namespace tf::host {

// Finds, byte by byte, whether a call begins and where it ends. It keeps none of the text, so it is cheap to copy.
class CallScanner {
 public:
  enum class State : uint8_t {
    kLead,  // it may yet be only a mention
    kNoCall,
    kBody,
    kEnded
  };

  // After the opening mark, or without one at the start of a line. The syntax's tools outlive it.
  CallScanner(const CallSyntax& syntax, bool has_opener);

  State state() const { return state_; }
  void push(char byte);
  // Whether this mark, if it came next, would be part of an argument. If so it is to be pushed as text.
  bool quotes(std::string_view mark) const;
  // Whether the opening mark, if it came next, would only be written twice.
  bool is_empty() const { return has_opener_ && state_ == State::kLead && lead_.empty(); }
  // Null unless masks hold the next token.
  const CallPosition* position() const { return position_ ? &*position_ : nullptr; }

 private:
  // What the last tag of an XML body was.
  enum class After : uint8_t { kOther, kValueEnd, kLooseEnd };

  void push_to_lead(char byte);
  void push_to_json_lead(char byte);
  void begin_body();
  void push_to_json(char byte);
  void take(const std::optional<Tag>& tag);

  const Signatures* tools_;
  const CallDialect* dialect_;
  bool has_opener_;
  State state_ = State::kLead;
  std::string lead_;
  size_t lead_bytes_ = 0;  // with white space
  std::optional<CallPosition> position_;

  bool is_json_ = false;
  char quote_ = 0;  // of the open string
  bool is_escaped_ = false;
  size_t depth_ = 0;

  TagFinder tags_;
  After after_ = After::kOther;
  size_t quoted_openers_ = 0;  // that no closing mark has followed
  std::string recent_;         // the last bytes, as many as a mark has
};

}  // namespace tf::host
