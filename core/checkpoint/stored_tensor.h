#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tf::core {

struct StoredTensor {
  std::string name;
  std::string dtype;
  std::vector<uint64_t> shape;  // outermost first
  std::string_view data;
};

}  // namespace tf::core
