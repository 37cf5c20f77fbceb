#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tf::core {

// From the variables that Hugging Face's own tools read.

std::optional<std::filesystem::path> hub_cache_folder();
std::string hub_endpoint();  // without a final slash
std::string hub_token();     // may be empty
bool hub_is_offline();
bool hub_shows_progress();

}  // namespace tf::core
