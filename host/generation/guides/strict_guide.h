#pragma once

#include <memory>

#include "core/serving/request.h"
#include "core/text/grammar/vocabulary.h"
#include "host/generation/reply/reply_scanner.h"

namespace tf::host {

// Holds every call that `reply` finds to `calls.strict`, and the rest to `outer`, which may be null. It and the
// guides that follow from it share their masks, so only one thread at a time may use them.
std::shared_ptr<const core::Guide> strict_guide(const CallSyntax& calls, ReplyScanner reply,
                                                std::shared_ptr<const core::grammar::Vocabulary> vocabulary,
                                                std::shared_ptr<const core::Guide> outer);

}  // namespace tf::host
