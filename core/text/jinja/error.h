#pragma once

#include <stdexcept>
#include <string>

namespace tf::jinja {

// A template that cannot be parsed, or cannot be rendered with the given variables.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  Error(int line, const std::string& message) : std::runtime_error("line " + std::to_string(line) + ": " + message) {}
};

// The template called raise_exception; the message is its own.
class Refusal : public Error {
 public:
  using Error::Error;
};

// The message for what jinja2 or Python has and this engine lacks.
inline std::string unsupported(const std::string& construct) { return construct + " is not supported"; }

}  // namespace tf::jinja
