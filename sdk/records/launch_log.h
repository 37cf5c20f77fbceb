#pragma once

#include <algorithm>
#include <vector>

namespace tf::sdk::records {

// While a contract runs on this thread: the GPU functions that it has launched, by their addresses on the host.
inline thread_local std::vector<const void*>* launch_log = nullptr;

inline void log_launch(const void* function) {
  if (launch_log != nullptr && std::find(launch_log->begin(), launch_log->end(), function) == launch_log->end()) {
    launch_log->push_back(function);
  }
}

}  // namespace tf::sdk::records
