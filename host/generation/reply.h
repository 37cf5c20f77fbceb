#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/lanes/request.h"

namespace tf::host {

// A stretch of a reply. Its texts are valid UTF-8, and may lag behind its tokens.
struct Delta {
  std::string reasoning;
  std::string content;
  std::vector<int32_t> tokens;
};

// A finished reply: its deltas joined, and how it went.
struct Reply {
  std::string reasoning;
  std::string content;
  uint32_t reasoning_tokens = 0;  // the marks included
  core::Finish finish;
};

}  // namespace tf::host
