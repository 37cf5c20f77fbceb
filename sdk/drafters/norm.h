#pragma once

#include "sdk/lowering/builder.h"
#include "sdk/ops/rowwise.h"

namespace tf::sdk {

// Adds an RMS norm whose result is wanted both as rows and as a GEMM's input.
inline Rowwise norm_both_ways(Builder& build, const Rows& input, const Vector& gain) {
  const Rowwise op{.input = input,
                   .gain = build.floats("norm", gain, input.width),
                   .epsilon = build.norm_epsilon,
                   .output = build.rows(input.width),
                   .operand = build.operand(input.width)};
  build.add("norm", op);
  return op;
}

}  // namespace tf::sdk
