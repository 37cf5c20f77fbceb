#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/text/guide.h"

namespace tf::host {

// `inner`, which may be null, without `end_tokens` for the next `min_tokens` tokens, unless it allows nothing else.
std::shared_ptr<const core::Guide> length_guide(uint32_t min_tokens, const std::vector<int32_t>& end_tokens,
                                                uint32_t vocab_size, std::shared_ptr<const core::Guide> inner);

}  // namespace tf::host
