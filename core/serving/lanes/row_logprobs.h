#pragma once

#include <cstdint>
#include <stdexcept>

#include "abi/generate.h"
#include "core/device/sampler.h"
#include "core/serving/lanes/stream.h"

namespace tf::core {

// For throwing. `position` is that of the token which the logits were for.
std::runtime_error non_finite_logits(uint32_t position);

// What a plugin reported for the stream's `token` at `position`, with as many alternatives as the request wants. Throws
// if the logits were not finite, or an alternative is no token.
Logprobs read_logprobs(const tf_row_logprobs& row, const Stream& stream, int32_t token, uint32_t position,
                       uint32_t vocab_size);

}  // namespace tf::core
