#pragma once

#include "sdk/ops/activation/formula.h"
#include "sdk/ops/rms_norm/formula.h"

namespace tf::sdk::formula {

// The gate comes first; then each of `groups` equal runs is normalised on its own.
inline Values gated_norm(View y, View gate, View gain, size_t groups, double epsilon) {
  const Values gated = silu_gate(y, gate);
  const size_t width = y.size() / groups;
  Values out;
  for (size_t start = 0; start < y.size(); start += width) {
    const Values run = rms_norm(View(gated).subspan(start, width), gain.subspan(start, width), epsilon);
    out.insert(out.end(), run.begin(), run.end());
  }
  return out;
}

}  // namespace tf::sdk::formula
