#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/media/cancel.h"
#include "core/util/descriptor.h"

namespace tf::core {

// A file that exists only in memory, and that nobody can change.
Descriptor sealed_file(std::string_view bytes);

// Where PATH has it.
std::optional<std::string> find_program(std::string_view name);

struct ChildLimits {
  std::chrono::steady_clock::time_point deadline;
  uint64_t memory_bytes = 0;
  uint32_t threads = 1;  // how many it is expected to keep busy
};

struct ChildEnd {
  enum class Kind : uint8_t { kSucceeded, kFailed, kCrashed, kTimedOut };

  Kind kind = Kind::kSucceeded;
  std::string errors;  // the start of its standard error
};

// Runs `command` with `input` as its standard input, none of our other descriptors or secrets, and no file to open
// but programs and libraries. Whatever happens, the child is gone when this returns or throws.
ChildEnd run_child(const std::vector<std::string>& command, const Descriptor& input, const ChildLimits& limits,
                   const std::function<void(std::string_view)>& on_output, const IsCancelled& is_cancelled);

}  // namespace tf::core
