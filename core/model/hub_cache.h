#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tf::core {

// "owner/name".
bool is_hub_id(const std::string& text);

// The repository's folder in the local Hugging Face cache, which the same variables move as for their own tools.
std::optional<std::filesystem::path> find_in_hub_cache(const std::string& hub_id);

}  // namespace tf::core
