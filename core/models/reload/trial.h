#pragma once

#include <chrono>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "core/models/swappable.h"

namespace tf::core {

// A program that swaps passes its further arguments to `run_trial` when this is its first.
inline constexpr std::string_view kTrialFlag = "--try-plugin";

// Tries a build in a child process of this program, which loads its copy, has it plan for each of the `uses`, and
// unloads it. Throws InputError if the build is refused, crashes or is not done within `limit`.
void try_in_child(const std::string& name, const std::filesystem::path& copy, std::span<const PluginUse> uses,
                  std::chrono::duration<double> limit);

// The child's side. Returns its exit status.
int run_trial(std::span<char* const> arguments);

}  // namespace tf::core
