#include "host/verify/report.h"

#include <fmt/core.h>

#include <exception>

namespace tf::host::verification {

void Report::section(std::string_view title, const std::function<void()>& body) {
  fmt::print(out_, "{}\n", title);
  std::fflush(out_);
  try {
    body();
  } catch (const std::exception& error) {
    check("error", false, error.what());
  }
  fmt::print(out_, "\n");
}

void Report::note(std::string_view label, std::string_view text) {
  fmt::print(out_, "  {:<19} {}\n", label, text);
  std::fflush(out_);
}

void Report::check(std::string_view label, bool passed, std::string_view text) {
  if (!passed) ++faults_;
  note(label, fmt::format("{}: {}", passed ? "ok" : "FAULT", text));
}

void Report::untested(std::string_view label, std::string_view reason) {
  ++untested_;
  note(label, fmt::format("not tested: {}", reason));
}

bool Report::conclude() {
  fmt::print(out_, "Faults: {}. Not tested: {}.\n", faults_, untested_);
  std::fflush(out_);
  return faults_ == 0;
}

}  // namespace tf::host::verification
