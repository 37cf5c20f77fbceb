#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

namespace tf::check {

struct Options {
  std::string plugin;
  std::string model;
  std::string target = "auto";
  std::string filter;
  uint64_t seed = 0;
  std::optional<double> timeout;
  bool in_process = false;
  bool small = false;
  bool json = false;
};

// Gives the exit status instead, once it has printed help or a mistake.
std::variant<Options, int> parse_options(int argc, char** argv);

}  // namespace tf::check
