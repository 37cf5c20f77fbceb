#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tf::core {

// The code of the InputError for a file that ends inside its header.
inline constexpr const char* kHeaderIsCut = "header_is_cut";

struct StoredTensor {
  std::string name;
  std::string dtype;
  std::vector<uint64_t> shape;  // outermost first
  std::string_view data;
};

}  // namespace tf::core
