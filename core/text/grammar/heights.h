#pragma once

#include "core/text/grammar/grammar.h"

namespace tf::core::grammar {

// Fills in the heights of shapes and choices. One over kMaxDepth may be left at kUnlimited.
void measure_heights(Grammar& grammar);

}  // namespace tf::core::grammar
