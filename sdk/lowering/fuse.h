#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "sdk/program/step_builder.h"

namespace tf::sdk {

// Wherever a First is followed at once by a Second, offers the two to `make`. If that returns an op and not
// std::nullopt, the op takes their place in `passes`. It must give their bits, or a row would depend on its company, so
// give it a contract case that `replaces` theirs. An op whose kernel has a Replacement is left alone.
template <typename First, typename Second, typename Make>
void fuse(StepBuilder& build, Steps& steps, Passes passes, const Make& make) {
  for (auto first = steps.begin(); first != steps.end(); ++first) {
    const Passes wanted = first->passes & passes;
    if (wanted == 0 || first->template as<First>() == nullptr || first->replaced) continue;
    const auto second = std::find_if(first + 1, steps.end(),
                                     [&](const Step& step) { return !step.stage && (step.passes & wanted) != 0; });
    if (second == steps.end() || second->template as<Second>() == nullptr || second->replaced) continue;
    if (second->joins || second->branch != first->branch || second->rows_per_run != first->rows_per_run) continue;
    const auto op = make(*first->template as<First>(), *second->template as<Second>());
    if (!op) continue;

    Step fused = build.make(first->name + "+" + second->name, *op);
    fused.passes = wanted & second->passes;
    fused.branch = first->branch;
    fused.joins = first->joins;
    fused.replays = first->replays || second->replays;
    fused.rows_per_run = first->rows_per_run;
    first->passes &= ~fused.passes;
    second->passes &= ~fused.passes;
    first = steps.insert(first, std::move(fused));
  }
}

}  // namespace tf::sdk
