#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <string_view>

namespace tf::host::verification {

// Plain text. Each line is flushed, so that a crash leaves a report up to its cause.
class Report {
 public:
  explicit Report(std::FILE* out) : out_(out) {}

  // Whatever `body` throws is a fault, and ends this section only.
  void section(std::string_view title, const std::function<void()>& body);

  void note(std::string_view label, std::string_view text);
  void check(std::string_view label, bool passed, std::string_view text);
  void untested(std::string_view label, std::string_view reason);

  // Writes the last line. True if there was no fault.
  bool conclude();

 private:
  std::FILE* out_;
  uint32_t faults_ = 0;
  uint32_t untested_ = 0;
};

}  // namespace tf::host::verification
