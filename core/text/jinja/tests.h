// Jinja's tests: what may follow `is`.
#pragma once

#include <string_view>

#include "core/text/jinja/function.h"

namespace tf::jinja {

// Throws, naming it, if the engine has no such test.
Builtin require_test(std::string_view name);

}  // namespace tf::jinja
