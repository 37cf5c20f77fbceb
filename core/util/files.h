#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/util/descriptor.h"

namespace tf::core {

// Everything here throws InputError naming the path and the cause.

// Refuses anything but a regular file.
Descriptor open_to_read(const std::filesystem::path& path);

std::string read_file(const std::filesystem::path& path);

// Sorted, and without hidden entries.
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder);

// True of a broken link too, which deserves a better message than "absent".
bool has_entry(const std::filesystem::path& path);
bool is_folder(const std::filesystem::path& path);

}  // namespace tf::core
