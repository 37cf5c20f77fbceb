#pragma once

#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <map>
#include <mutex>
#include <string_view>

#include "core/util/descriptor.h"

namespace tf::core {

// A file, mapped read-only. Any thread may use it.
//
// A mapping shows whatever is later written to its file, so what was read counts only if has_changed() is false
// afterwards. Reading past the end of a file that was cut short gives zeros, and no SIGBUS.
class MappedFile {
 public:
  // Throws InputError naming the path and the cause.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  // The one whose bytes() hold `address`, or null. The caller sees to it that the file stays open.
  static MappedFile* holding(const void* address);

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return file_.get(); }
  // As it was when it was opened.
  const struct stat& status() const { return status_; }
  std::string_view bytes() const { return {data_, static_cast<size_t>(status_.st_size)}; }

  // By its size and modification time, which the kernel changes before the bytes, or by a failed read. A file that was
  // renamed, deleted or replaced by another has not changed.
  bool has_changed() const;

  // Copies a part of bytes() without mapping its pages, which is quicker. False if the file no longer has it.
  [[nodiscard]] bool copy(std::string_view part, void* to) const;
  // Says that a part of bytes() will not be read again soon. Its pages leave the page cache in batches, unless another
  // mapping is using them. It stays readable.
  void release(std::string_view part);
  // Ends the batch.
  void evict_released() const;

 private:
  static void on_bus_error(int number, siginfo_t* info, void* context);

  std::filesystem::path path_;
  Descriptor file_;
  struct stat status_ {};
  char* data_ = nullptr;
  mutable std::atomic<bool> has_changed_ = false;

  mutable std::mutex mutex_;
  std::map<size_t, size_t> released_;  // each range's end, by its start
  size_t batch_bytes_ = 0;
};

}  // namespace tf::core
