#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace tf::testing {

// Gathers tensors for a safetensors file. Names must need no escaping in JSON.
class TensorWriter {
 public:
  // Under a name that is taken, the new rows go below the old.
  void append(const std::string& name, const std::string& dtype, const std::vector<uint64_t>& shape,
              std::span<const std::byte> data);
  void write(const std::filesystem::path& path) const;

 private:
  struct Tensor {
    std::string dtype;
    std::vector<uint64_t> shape;
    std::string data;
  };

  std::map<std::string, Tensor> tensors_;
};

// The bytes that start a safetensors file: the header's length, then the header.
std::string frame_header(const std::string& header);

}  // namespace tf::testing
