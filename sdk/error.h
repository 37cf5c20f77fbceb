#pragma once

#include <stdexcept>
#include <string>

#include "abi/base.h"

namespace tf::sdk {

// Thrown anywhere inside a plugin; the ABI wrapper hands its status and text to the host.
class Error : public std::runtime_error {
 public:
  Error(tf_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  tf_status status() const { return status_; }

 private:
  tf_status status_;
};

}  // namespace tf::sdk
