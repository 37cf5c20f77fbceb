#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tf::core {

// Everything here throws InputError naming the path and the cause.

class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

std::string read_file(const std::filesystem::path& path);

// Sorted, and without hidden entries.
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder);

// True of a broken link too, which deserves a better message than "absent".
bool has_entry(const std::filesystem::path& path);
bool is_folder(const std::filesystem::path& path);

}  // namespace tf::core
