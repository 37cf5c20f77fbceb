// What all calls into a plugin share, whatever the capability.
#pragma once

#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "abi/base.h"

namespace tf::core {

// A plugin's call did not return TF_OK.
class PluginError : public std::runtime_error {
 public:
  PluginError(tf_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  tf_status status() const { return status_; }

 private:
  tf_status status_;
};

inline double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct CallTotals {
  uint64_t calls = 0;
  double seconds = 0;
};

// Whether there is a table, and it is long enough to hold each of these functions, and none of them is null.
template <typename Table, typename... Function>
bool has_functions(const Table* table, Function Table::*... members) {
  const auto has = [table](const auto& function) {
    const auto end = reinterpret_cast<const char*>(&function + 1) - reinterpret_cast<const char*>(table);
    return end <= table->size && function != nullptr;
  };
  return table != nullptr && (has(table->*members) && ...);
}

}  // namespace tf::core
