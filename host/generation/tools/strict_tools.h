#pragma once

#include <boost/json/fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/grammar/grammar.h"
#include "host/generation/tools/call_dialect.h"

namespace tf::host {

// A request's tools, where the calls to some are held to their schemas. It is immutable.
class StrictTools {
 public:
  struct Tool {
    std::string name;
    std::string start;                                // of a body that calls it
    std::optional<core::grammar::Grammar> arguments;  // only a strict one's
  };

  // `tools` are as in a Conversation. Throws InputError for a schema that cannot be enforced.
  StrictTools(CallDialect dialect, const boost::json::array& tools, const std::set<std::string>& strict);

  const CallDialect& dialect() const { return dialect_; }
  const std::vector<Tool>& tools() const { return tools_; }  // by ascending start

  // As CallDialect's, but a strict tool's arguments are valid. They are read as the masks have read them, if they have.
  std::optional<ToolCall> parse(CallBody body, const Signatures& tools) const;

 private:
  CallDialect dialect_;
  std::vector<Tool> tools_;
};

}  // namespace tf::host
