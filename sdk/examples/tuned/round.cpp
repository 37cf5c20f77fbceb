// Replaces a whole round: one op stands for all the steps of a round of one row. This one only counts the rounds, and
// runs those steps in order. A fused kernel would take its weights, state and buffers from their ops, by Step::as().
#include "hooks.h"

using namespace tf::sdk;

void replace_lone_rounds(Builder& build) {
  WholeRound op{build.program.round(), build.tally([](uint64_t total, std::span<const uint64_t>, Counters& counters) {
                  counters["tuned.rounds"] = static_cast<double>(total);
                })};
  std::erase_if(op.steps, [](const Step& step) { return step.stage || (step.passes & kLoneRows) == 0; });
  build.program.own_rounds[1] = {build.make("round", op)};
}

void run(const cpu::Queue& queue, const Pass& pass, const WholeRound& op) {
  ++*op.count;
  for (const Step& step : op.steps) step.run(queue, pass);
}
