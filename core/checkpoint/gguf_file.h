#pragma once

#include <boost/json/object.hpp>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "core/checkpoint/stored_tensor.h"
#include "core/util/mapped_file.h"

namespace tf::core {

// One mapped file. Only its header is read.
class GgufFile {
 public:
  // Throws InputError, naming the file, unless the header is whole and each tensor has an aligned place of its own
  // inside the file. A tensor whose type is newer than kGgmlTypes gets the dtype "ggml type N" and no data.
  explicit GgufFile(const std::filesystem::path& path);

  const MappedFile& file() const { return file_; }
  const std::filesystem::path& path() const { return file_.path(); }
  const std::vector<StoredTensor>& tensors() const { return tensors_; }
  // Fit to be written as JSON: text is valid UTF-8, and a number that is not finite is null.
  const boost::json::object& metadata() const { return metadata_; }

  // Nothing for a key that is absent; InputError for one of another type.
  std::optional<uint64_t> whole_number(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<std::string_view> text(std::string_view key) const;
  const boost::json::array* list(std::string_view key) const;

  // Throws InputError: "FILE: `cause`".
  [[noreturn]] void refuse(std::string_view cause) const;

 private:
  const boost::json::value* find(std::string_view key, boost::json::kind kind, std::string_view expected) const;

  MappedFile file_;
  boost::json::object metadata_;
  std::vector<StoredTensor> tensors_;
};

}  // namespace tf::core
