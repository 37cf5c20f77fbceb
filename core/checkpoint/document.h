#pragma once

#include <boost/json/fwd.hpp>
#include <filesystem>
#include <string>
#include <string_view>

namespace tf::core {

// A text file less its byte-order mark. In a .json file, the bare Infinity and NaN that Python writes become 1e308
// and null. Throws InputError if the file cannot be read or is a Git LFS pointer.
std::string read_document(const std::filesystem::path& path);

// Throws InputError if `bytes` are the stub that a clone without Git LFS leaves in place of `path`.
void refuse_lfs_pointer(std::string_view bytes, const std::filesystem::path& path);

// Throws InputError, starting with `what`, unless `text` is a JSON object.
boost::json::object parse_json_object(std::string_view text, const std::string& what);

}  // namespace tf::core
