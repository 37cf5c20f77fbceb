#pragma once

#include <functional>

#include "core/util/error.h"

namespace tf::core {

// Asked several times a second during a long wait, on the waiting thread. May be empty.
using IsCancelled = std::function<bool()>;

inline void throw_if_cancelled(const IsCancelled& is_cancelled) {
  if (is_cancelled && is_cancelled()) throw InputError("the request was cancelled", "cancelled");
}

}  // namespace tf::core
