#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tf::core {

// A library's bytes in a folder of our own, under a name that this process never uses again: dlopen answers a name it
// knows with the code it already has. A loaded library needs its file no longer, so the copy can be short-lived, and a
// crash leaves nothing behind.
class PrivateCopy {
 public:
  // Throws InputError if no temporary folder can take it and allows code to run.
  PrivateCopy(const std::string& stem, std::string_view bytes);
  PrivateCopy(const PrivateCopy&) = delete;
  PrivateCopy& operator=(const PrivateCopy&) = delete;
  ~PrivateCopy() { remove(); }

  const std::filesystem::path& path() const { return path_; }
  // Puts another file beside it. Throws InputError.
  void add(const std::string& name, std::string_view bytes) const;

 private:
  void remove() const noexcept;

  std::filesystem::path folder_;
  std::filesystem::path path_;
};

// Whether any library that was loaded from this folder is still mapped. dlclose does not say.
bool maps_library_from(const std::filesystem::path& folder);

}  // namespace tf::core
