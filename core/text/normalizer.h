#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/text/tokenizer_spec.h"

namespace tf::core {

std::string replace_all(std::string_view text, const Substitution& replacement);

// Takes valid UTF-8 through each step in turn. A later part of a stretch of text gets no Prefix.
std::string normalize(std::string_view text, std::span<const NormalizerStep> steps, bool starts_stretch = true);

}  // namespace tf::core
