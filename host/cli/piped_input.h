#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace tf::host {

// The text that was piped or redirected to a command that can do without. Scripts and test harnesses often leave a pipe
// open that they never write to, so its first byte is awaited only for a while.
class PipedInput {
 public:
  // Starts the wait. Standard input is left alone if it is a terminal, closed, or one of `other_inputs`.
  explicit PipedInput(const std::vector<std::string>& other_inputs);

  // All of it, or nothing if none has come in time. Throws InputError if it is no text, or too long.
  std::string read();
  // Throws InputError if some has come since read() gave up.
  void refuse_if_late() const;

 private:
  const std::chrono::steady_clock::time_point deadline_;
  bool is_awaited_;
};

}  // namespace tf::host
