#pragma once

#include <boost/json/fwd.hpp>
#include <string_view>

#include "core/text/grammar/budget.h"
#include "core/text/grammar/grammar.h"

namespace tf::core::grammar {

// Every document of the grammar is valid under the schema; docs/tools.md says which valid ones it leaves out. Throws
// InputError, naming the keyword and its place, for what is malformed or cannot be enforced.
Grammar compile_schema(const boost::json::value& schema);
// For one of several schemas, which errors call `subject`.
Grammar compile_schema(const boost::json::value& schema, std::string_view subject, Budget& budget);

}  // namespace tf::core::grammar
