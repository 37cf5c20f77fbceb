// The three passes from a template's source to its text. Each throws Error, with the line.
#pragma once

#include <string_view>

#include "core/text/jinja/syntax.h"

namespace tf::jinja {

Block parse(std::string_view source);

// Does what jinja2 does between parsing and rendering: finds the filters and tests, checks `break` and `continue`, and
// notes which names the top level owns and which extra arguments each macro reads.
Program resolve(Block body);

// Runs the program's statements. May also throw Refusal.
Text render(const Program& program, const Dict& variables);

}  // namespace tf::jinja
