#pragma once

#include "sdk/cuda/graph.h"
#include "sdk/program/step.h"

namespace tf::sdk::cuda {

// A prefill's kernels are long. Started early, their blocks would crowd onto the few SMs that happen to be free.
inline Queue queue_for(Role role, const Queue& queue) {
  return {queue.stream, queue.overlap && role == Role::kDecode, queue.hopper};
}

// The steps that serve `pass`, their two branches recorded through `main` and `side`. The graph ends when both have.
Graph record(const Steps& steps, const Pass& pass, const Queue& main, const Queue& side);

}  // namespace tf::sdk::cuda
