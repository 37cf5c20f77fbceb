#pragma once

#include <filesystem>
#include <string>

namespace tf::host {

// Writes a plugin's project into `folder`, which gives it its name, from the template in the program's `home`.
// Unless `from` is empty, the code is a copy of that shipped plugin's.
void new_plugin(const std::filesystem::path& home, const std::filesystem::path& folder, const std::string& from);

}  // namespace tf::host
