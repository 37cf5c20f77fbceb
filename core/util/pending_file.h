#pragma once

#include <filesystem>
#include <string_view>

namespace tf::core {

// A file that appears whole or not at all. Both calls throw InputError naming the path and the cause.
class PendingFile {
 public:
  // Finds out whether it could be written, before any long work. Leaves nothing on the disk.
  explicit PendingFile(std::filesystem::path path);

  // Replaces whatever file was there. A device or a pipe is simply written to.
  void write(std::string_view bytes) const;

 private:
  std::filesystem::path path_;
  bool is_stream_;
};

}  // namespace tf::core
