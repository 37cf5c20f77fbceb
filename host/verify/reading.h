#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "core/plugins/language_instance.h"

namespace tf::host::verification {

// Feeds a text to lane 0: its first `prompt_rows` tokens as a prompt and the others in windows, whose logits go to
// `on_logits` row by row.
void read_text(core::LanguageInstance& instance, std::span<const int32_t> tokens, size_t prompt_rows,
               const std::function<void(std::span<const float>)>& on_logits);

// ln(sum(exp(logits))), which a logit exceeds by its token's log-probability.
double log_sum_exp(std::span<const float> logits);

}  // namespace tf::host::verification
