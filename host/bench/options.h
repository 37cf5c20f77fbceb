#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tf::bench {

struct Options {
  std::string url;
  std::string model;
  std::string api_key;
  int timeout_seconds = 600;

  std::vector<std::string> prompts = {"code", "chat"};
  std::vector<std::string> samplings = {"greedy", "top-k", "top-p"};
  std::vector<int> levels = {1, 4, 16};
  int tokens = 256;
  int repeats = 3;
  bool shared_prompt = false;
  bool alone = false;
  bool serial = false;
  double bandwidth_gbs = 0;

  std::vector<int> cold;
  bool cold_only = false;
  std::vector<int> next_turn;
  double pause_seconds = 1;
  bool next_turn_only = false;
  bool json = false;
};

// Returns an exit status if the program is done: it printed its help, or what is wrong with the flags.
std::optional<int> parse_options(int argc, char** argv, Options& options);

}  // namespace tf::bench
