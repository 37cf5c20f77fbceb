#pragma once

#include <cstddef>

#include "sdk/cpu/row_span.h"

namespace tf::radio::cpu {

inline constexpr size_t kMaxHeadWidth = 256;
// Threads do best to share out queries in runs of this many.
inline constexpr size_t kAttentionQueries = 16;

// One head, with no mask: out = softmax(queries * keys^T / sqrt(width)) * values. A row's bits depend on no other
// query.
void attention(sdk::cpu::RowSpan queries, sdk::cpu::RowSpan keys, sdk::cpu::RowSpan values, sdk::cpu::RowSpan out);

}  // namespace tf::radio::cpu
