#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tf::host {

struct GateOptions {
  std::vector<std::string> api_keys;  // with none, none is asked for
  std::string api_key_file;           // more of them, one a line
  std::vector<std::string> origins;   // --cors; each may hold a "*"
  std::vector<std::string> hosts;     // --allow-host; "*" is any
  bool metrics_open = false;
  uint32_t max_queue = 512;
};

}  // namespace tf::host
