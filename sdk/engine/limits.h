#pragma once

#include <cstdint>

namespace tf::sdk {

inline constexpr uint32_t kMaxLanes = 16;
inline constexpr uint32_t kMaxRoundRows = 128;
inline constexpr uint32_t kMaxWindowRows = 32;
inline constexpr uint32_t kPageTokens = 64;

}  // namespace tf::sdk
