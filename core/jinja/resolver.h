#pragma once

#include "core/jinja/syntax.h"

namespace tf::jinja {

// Does what jinja2 does between parsing and rendering: finds the filters and tests, checks `break` and `continue`, and
// notes which names the top level owns and which extra arguments each macro reads. Throws Error, with the line.
Program resolve(Block body);

}  // namespace tf::jinja
