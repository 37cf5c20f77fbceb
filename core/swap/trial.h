#pragma once

#include <chrono>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "core/swap/swappable.h"

namespace tf::core {

// A program that swaps passes its further arguments to `run_trial` when this is its first.
inline constexpr std::string_view kTrialFlag = "--try-plugin";

// Has this program, in a child process, load a build's copy, let it plan for the duties from their checkpoints'
// headers, and unload it. Throws InputError if the build is refused, crashes or is not done within `limit`.
void try_in_child(const std::string& name, const std::filesystem::path& copy, std::span<const Duty> duties,
                  std::chrono::duration<double> limit);

// The child's side. Returns its exit status.
int run_trial(std::span<char* const> arguments);

}  // namespace tf::core
