// What a plugin's tf_row_logprobs must be. Both functions throw InputError, naming the position.
#pragma once

#include <cstdint>
#include <span>

#include "abi/generate.h"

namespace tf::check {

// A piece yields no logits, so its rows are held only to being a distribution's, in order.
void require_distribution(const tf_row_logprobs& row, int32_t chosen, uint32_t vocab, uint32_t position);
void require_logprobs_of(std::span<const float> logits, const tf_row_logprobs& row, int32_t chosen, uint32_t position);

}  // namespace tf::check
