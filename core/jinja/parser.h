#pragma once

#include <string_view>

#include "core/jinja/syntax.h"

namespace tf::jinja {

// Throws Error, with the line.
Block parse(std::string_view source);

}  // namespace tf::jinja
