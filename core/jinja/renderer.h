#pragma once

#include "core/jinja/syntax.h"

namespace tf::jinja {

// Runs the program's statements. Throws Refusal, or Error with the line.
Text render(const Program& program, const Dict& variables);

}  // namespace tf::jinja
