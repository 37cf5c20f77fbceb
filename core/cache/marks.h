#pragma once

#include <cstdint>
#include <vector>

#include "core/lanes/request.h"

namespace tf::core {

// No state is kept at an earlier position.
inline constexpr uint32_t kLeastPosition = 16;
// A state fewer tokens than this past another is not worth its memory.
inline constexpr uint32_t kSamePlace = 8;

// One reading of a prompt.
struct Pass {
  uint32_t from = 0;  // where it resumes
  uint32_t to = 0;    // the prompt's last token, which pieces do not read
  uint32_t lookahead = 0;
  uint32_t shared_with_kept = 0;  // the most leading tokens that it has in common with any kept state
};

// The positions in (from, to] where the pass saves its state, ascending. Each but `to` costs a cut between pieces, so
// it must spare a later prompt enough rows over the state before it.
std::vector<uint32_t> choose_marks(const Pass& pass, const SharedPrefixes& shared);

}  // namespace tf::core
