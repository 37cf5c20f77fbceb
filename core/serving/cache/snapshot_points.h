#pragma once

#include <cstdint>
#include <vector>

#include "core/serving/request.h"

namespace tf::core {

// No state is kept at an earlier position.
inline constexpr uint32_t kLeastPosition = 16;
// A snapshot fewer tokens than this after another is not worth its memory.
inline constexpr uint32_t kLeastSpacing = 8;
// A prefix that other chats may share is worth a cut if it saves them this many rows.
inline constexpr uint32_t kLesserGap = 256;

// The range of a prompt that is about to be prefilled.
struct Prefill {
  uint32_t from = 0;  // where it resumes
  uint32_t to = 0;    // the prompt's last token, which pieces do not read
  uint32_t lookahead = 0;
  uint32_t shared_with_kept = 0;  // the most leading tokens that it has in common with any kept state
};

// The positions in (from, to] at which to save a snapshot, ascending. Each but `to` cuts a piece in two, so it is
// chosen only if it saves a later prompt enough rows over the snapshot before it.
std::vector<uint32_t> choose_snapshot_points(const Prefill& prefill, const SharedPrefixes& shared);

}  // namespace tf::core
