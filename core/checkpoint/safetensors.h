#pragma once

#include <filesystem>
#include <vector>

#include "core/checkpoint/stored_tensor.h"
#include "core/util/files.h"

namespace tf::core {

// One mapped file. Only its header is read.
class SafetensorsFile {
 public:
  // Throws InputError, naming the file, unless every tensor lies inside it and has the size its dtype and shape imply.
  explicit SafetensorsFile(const std::filesystem::path& path);

  const std::vector<StoredTensor>& tensors() const { return tensors_; }

 private:
  MappedFile file_;
  std::vector<StoredTensor> tensors_;
};

}  // namespace tf::core
