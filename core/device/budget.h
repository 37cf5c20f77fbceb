#pragma once

#include <cstdint>
#include <filesystem>

namespace tf::core {

// MemAvailable, or what this process's cgroups still allow if that is less. `root` stands for "/".
uint64_t available_host_bytes(const std::filesystem::path& root = "/");

// For the CPU, and for a GPU that shares the host's memory, where running out freezes the machine.
uint64_t host_budget(uint64_t available_bytes);
// For a card with memory of its own, from what is free once its context is open.
uint64_t card_budget(uint64_t free_bytes);
// The same, foreseen for an idle card with no context open.
uint64_t unopened_card_budget(uint64_t total_bytes);

}  // namespace tf::core
