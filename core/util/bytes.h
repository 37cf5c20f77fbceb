#pragma once

#include <cstdint>
#include <string>

namespace tf::core {

inline constexpr uint64_t kMiB = uint64_t{1} << 20;
inline constexpr uint64_t kGiB = uint64_t{1} << 30;

// For people: "512 B", "1.50 KiB", "20.95 GiB".
std::string format_bytes(uint64_t bytes);

}  // namespace tf::core
