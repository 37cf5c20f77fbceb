#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "core/serving/cache/state.h"

// A state as a file; docs/performance.md gives the format. `identity` is 64 characters that stand for everything a
// state's bytes depend on but its tokens. Failures throw std::runtime_error with the cause: a std::system_error if
// that is the system's.
namespace tf::core {

std::string state_file_name(const std::string& identity, const StateKey& key);
// True of those names, and of the files that writing one goes through.
bool is_state_file_name(const std::string& name);
uint64_t state_file_bytes(const State& state);

// The file appears whole or not at all, and only its owner may read it.
void write_state_file(const std::filesystem::path& path, const std::string& identity, const State& state);
// Without checking the checksum. Nothing if the file is of another identity or version.
std::optional<StateKey> read_state_key(const std::filesystem::path& path, const std::string& identity);
// Fills the blocks of a state, which must be in host memory, from a file with its key and size.
void read_state_file(const std::filesystem::path& path, const std::string& identity, const State& state);

}  // namespace tf::core
