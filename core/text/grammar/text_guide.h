#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/grammar/grammar.h"
#include "core/text/grammar/vocabulary.h"
#include "core/text/guide.h"

namespace tf::core::grammar {

// The texts that a regular expression matches from end to end, and those in a list. Both throw InputError.
Text compile_regex(std::string_view regex);
Text compile_choices(std::span<const std::string> choices);

// As json_guide, for a bare text: one with no quotes around it and no escapes.
std::shared_ptr<const Guide> text_guide(Text text, std::shared_ptr<const Vocabulary> vocabulary,
                                        std::vector<int32_t> eos_tokens);

}  // namespace tf::core::grammar
