#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/checkpoint/stored_tensor.h"
#include "core/util/mapped_file.h"

namespace tf::core {

// One mapped file. Only its header is read.
class SafetensorsFile {
 public:
  // Throws InputError, naming the file, unless every tensor lies inside it and has the size its dtype and shape imply.
  explicit SafetensorsFile(const std::filesystem::path& path);

  const MappedFile& file() const { return file_; }
  const std::vector<StoredTensor>& tensors() const { return tensors_; }
  std::optional<std::string> metadata(const std::string& key) const;

 private:
  MappedFile file_;
  std::vector<StoredTensor> tensors_;
  std::map<std::string, std::string> metadata_;
};

}  // namespace tf::core
