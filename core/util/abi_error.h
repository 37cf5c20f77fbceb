#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "abi/base.h"

namespace tf::core {

// A tf_error to hand to a plugin.
class AbiError {
 public:
  AbiError() {
    error_.size = TF_ERROR_SIZE;
    error_.message[0] = '\0';
  }

  tf_error* get() { return &error_; }
  std::string text() const {
    const char* end = std::find(error_.message, error_.message + sizeof(error_.message), '\0');
    return end == error_.message ? "no reason given" : std::string(error_.message, end);
  }

 private:
  tf_error error_;
};

// Fills in a plugin's tf_error, and returns `status`.
inline tf_status refuse(tf_error* error, tf_status status, std::string_view message) {
  if (error != nullptr && TF_HAS(error, tf_error, message)) {
    error->message[message.copy(error->message, sizeof(error->message) - 1)] = '\0';
  }
  return status;
}

}  // namespace tf::core
