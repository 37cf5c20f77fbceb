#pragma once

#include <boost/json/fwd.hpp>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "host/generation/tools/literals.h"

namespace tf::host {

// What a tool's schema says of its arguments, as far as reading a call needs it.
struct Signature {
  using Names = std::set<std::string, std::less<>>;
  struct Allowed {
    Names types;    // empty: any
    Names strings;  // that an enum lists
  };

  // The JSON for the argument `key`, which a model wrote as bare text. Text that is of none of the types which the
  // schema allows becomes a string, for the client to judge.
  std::string typed(std::string_view key, std::string_view text) const;
  // Whether every key is declared, and none that is required is missing. Only such a call is repaired.
  bool fits(const Members& arguments) const;
  // Whether every declared key is there, so that no value can have swallowed one.
  bool is_filled_by(const Members& arguments) const;

  std::map<std::string, Allowed, std::less<>> declared;
  Allowed others;
  Names required;
};

// Those of a request's tools. They are worked out beforehand, since calls are read on the model thread.
class Signatures {
 public:
  // `tools` are as in a Conversation, and their schemas may be anything. Throws InputError if they are too intricate.
  explicit Signatures(const boost::json::array& tools);

  // Null if no such tool is offered.
  const Signature* find(std::string_view tool) const;

 private:
  std::map<std::string, Signature, std::less<>> signatures_;
};

}  // namespace tf::host
