#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tf::core {

// A shared library's bytes, and the few changes that let two builds of it be loaded side by side.
class LibraryImage {
 public:
  // Throws InputError unless the bytes are a whole 64-bit ELF file.
  explicit LibraryImage(std::string bytes);

  const std::string& bytes() const { return bytes_; }
  // The names of the libraries that it links.
  std::vector<std::string> needed() const;
  // The entries of its rpath that start with $ORIGIN, with `origin` in that word's place.
  std::vector<std::filesystem::path> origin_folders(const std::filesystem::path& origin) const;

  // Wherever it needs a library named `from`, or is itself so named. The names have the same length.
  void rename(std::string_view from, std::string_view to);
  // Makes each $ORIGIN entry of its rpath name its own folder.
  void flatten_rpath();
  // A unique symbol, such as a static in an inline function, binds to the first build that was ever loaded and keeps
  // it mapped. This makes them ordinary.
  void demote_unique_symbols();

 private:
  struct Range {
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  void require(Range range) const;
  template <typename Record>
  Record read(uint64_t offset) const;
  // Where the strings of the dynamic entries with this tag lie.
  std::vector<Range> strings(int64_t tag) const;
  // What follows the word in each $ORIGIN entry.
  std::vector<Range> origin_tails() const;
  std::string_view text(Range range) const { return std::string_view(bytes_).substr(range.offset, range.size); }

  std::string bytes_;
  Range dynamic_;
  Range strings_;
  Range symbols_;
};

}  // namespace tf::core
