// The parts of a message's content.
#pragma once

#include <string>
#include <string_view>

#include "core/text/utf8.h"

namespace tf::host {

// A line break parts two texts that do not meet at white space.
inline void append_part(std::string& text, std::string_view more) {
  const bool would_glue = !text.empty() && !more.empty() && !core::is_white_space(core::last_character(text).code) &&
                          !core::is_white_space(core::first_character(more).code);
  text.append(would_glue ? "\n" : "").append(more);
}

// What the model is shown in the place of something that cannot be read. `cause` may hold any bytes.
inline std::string unread_note(std::string_view what, std::string_view cause) {
  constexpr size_t kMostBytes = 300;
  std::string note = "[This " + std::string(what) + " could not be read: ";
  core::append_repaired_utf8(cause.substr(0, kMostBytes), note);
  return note + "]";
}

}  // namespace tf::host
