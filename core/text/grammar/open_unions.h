#pragma once

#include "core/text/grammar/budget.h"
#include "core/text/grammar/grammar.h"

namespace tf::core::grammar {

// Until a union's arrays or objects can be told apart, a place inside them has the shapes of them all. Throws
// InputError if some place could cost more than 8 kMaxWidth so.
void check_open_unions(const Grammar& grammar, Budget& budget);

}  // namespace tf::core::grammar
