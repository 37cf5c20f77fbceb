#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "core/util/error.h"

namespace tf::core {

// A broken connection or a busy server: worth another try.
class PassingHubError : public InputError {
 public:
  using InputError::InputError;
};

// The hub has turned a request away for now.
class HubBusyError : public PassingHubError {
 public:
  HubBusyError(const std::string& message, std::chrono::seconds wait) : PassingHubError(message), wait_(wait) {}
  // 0 if it did not say.
  std::chrono::seconds wait() const { return wait_; }

 private:
  std::chrono::seconds wait_;
};

// The longest that a response asks for, by Retry-After or by a quota in RateLimit that is used up. `header` gives the
// value of the one that it is asked for, or an empty text.
std::optional<std::chrono::seconds> requested_wait(const std::function<std::string(const char* name)>& header);

// Repeats `attempt` after a PassingHubError, a few times and after ever longer pauses, or as long a one as the hub asks
// for. The count starts afresh whenever `progress` has reached a new height.
void keep_trying(const std::function<void()>& attempt, const std::function<uint64_t()>& progress = {});

// The same, but only after a HubBusyError: someone with no network should hear so at once.
void try_unless_unreachable(const std::function<void()>& attempt);

}  // namespace tf::core
