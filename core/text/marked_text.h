#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace tf::core {

// Text that remembers which of its bytes came from a user. Those never become, or help to spell, a control token.
struct MarkedText {
  struct Span {
    size_t begin = 0;
    size_t end = 0;
  };

  std::string text;
  std::vector<Span> user_spans;  // ascending and disjoint
};

}  // namespace tf::core
