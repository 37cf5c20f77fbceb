#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/text/grammar/grammar.h"
#include "core/text/grammar/vocabulary.h"
#include "core/text/guide.h"

namespace tf::core::grammar {

// Allows the tokens that spell a document of the grammar, and then one of `eos_tokens`. It and the guides that follow
// from it share their masks, so only one thread at a time may use them.
std::shared_ptr<const Guide> json_guide(Grammar grammar, std::shared_ptr<const Vocabulary> vocabulary,
                                        std::vector<int32_t> eos_tokens);

}  // namespace tf::core::grammar
