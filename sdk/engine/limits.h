#pragma once

#include <cstdint>

namespace tf::sdk {

inline constexpr uint32_t kMaxLanes = 16;
inline constexpr uint32_t kMaxRoundRows = 128;
inline constexpr uint32_t kMaxWindowRows = 32;
inline constexpr uint32_t kPageTokens = 64;
// A block of drafts for every lane fits one round.
inline constexpr uint32_t kMaxDraftDepth = kMaxRoundRows / kMaxLanes - 1;
inline constexpr uint32_t kMaxCandidates = 8;  // for one drafted token
inline constexpr uint32_t kMaxNodes = kMaxDraftDepth * kMaxCandidates;

}  // namespace tf::sdk
