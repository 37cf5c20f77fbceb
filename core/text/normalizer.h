#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/text/tokenizer_spec.h"

namespace tf::core {

// Puts valid UTF-8 into each of the forms in turn.
std::string normalize(std::string_view text, std::span<const NormalForm> forms);

}  // namespace tf::core
