#pragma once

#include <filesystem>

namespace tf::host {

// Writes a plugin's project into `folder`, which gives it its name, from the template in the program's `home`.
void new_plugin(const std::filesystem::path& home, const std::filesystem::path& folder);

}  // namespace tf::host
