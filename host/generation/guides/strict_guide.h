#pragma once

#include <memory>

#include "core/serving/request.h"
#include "core/text/grammar/vocabulary.h"
#include "host/generation/reply/reply_parser.h"

namespace tf::host {

// Holds every call of a reply to `calls.strict`, and the rest of the reply to `outer`, which may be null. It and the
// guides that follow from it share their masks, so only one thread at a time may use them.
std::shared_ptr<const core::Guide> strict_guide(const CallSyntax& calls, std::optional<ReasoningMarks> marks,
                                                const core::Tokenizer& tokenizer,
                                                std::shared_ptr<const core::grammar::Vocabulary> vocabulary,
                                                std::shared_ptr<const core::Guide> outer);

}  // namespace tf::host
