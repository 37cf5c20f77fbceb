#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace tf::core {

// The caller's mistake, as opposed to ours: the message names the cause and is fit to show them.
class InputError : public std::runtime_error {
 public:
  explicit InputError(const std::string& message, std::string code = {})
      : std::runtime_error(message), code_(std::move(code)) {}
  // For programs, such as "context_length_exceeded"; may be empty.
  const std::string& code() const { return code_; }

 private:
  std::string code_;
};

}  // namespace tf::core
