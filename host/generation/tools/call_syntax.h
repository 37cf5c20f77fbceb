#pragma once

#include <cstdint>
#include <memory>

#include "host/generation/tools/call_dialect.h"

namespace tf::host {

class StrictTools;

// What it takes to read one reply's tool calls.
struct CallSyntax {
  std::shared_ptr<const CallDialect> dialect;
  int32_t open = 0;
  int32_t close = 0;
  std::shared_ptr<const Signatures> tools;
  bool only_one = false;                                // the reply ends with its first call
  std::shared_ptr<const StrictTools> strict = nullptr;  // null if no tool is
};

}  // namespace tf::host
