#pragma once

#include <string>

namespace tf::host {

// Standard input to its end, however long that takes; nothing if it is a terminal or closed. Throws InputError if it is
// no text, or too long.
std::string read_piped_input();

}  // namespace tf::host
