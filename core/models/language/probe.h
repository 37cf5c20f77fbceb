// The input by which two builds of a language model are compared. It also shows that a new one works at all.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/models/plan/model_plan.h"
#include "core/models/swappable.h"
#include "core/plugins/language_instance.h"

namespace tf::core {

struct Probe {
  std::vector<std::vector<float>> logits;  // of each round
  std::vector<int32_t> drawn;
  double round_seconds = 0;  // the median
};

// Reads a prompt in lane 0, which must be free, runs some rounds and drafts. Throws PluginError.
Probe run_probe(LanguageInstance& instance, const Target& target);
// `old` is nothing if that build failed.
ProbeComparison compare(const std::optional<Probe>& old, const Probe& next);

struct Rehearsal {
  Probe probe;
  SharedBuffers weights;      // for the real instance to find
  uint64_t reused_bytes = 0;  // of those, the ones that were in place already
};

// Runs the probe on a small instance with a lane of its own, on this thread. Throws PluginError.
Rehearsal rehearse(const ModelPlan& plan);

}  // namespace tf::core
