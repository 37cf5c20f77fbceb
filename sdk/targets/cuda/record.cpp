#include "sdk/targets/cuda/record.h"

namespace tf::sdk::cuda {

Graph record(const Steps& steps, const Pass& pass, const Queue& main, const Queue& side) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  const std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> owner(event, cudaEventDestroy);
  const auto join = [&](const Queue& waiting, const Queue& other) {
    check(cudaEventRecord(event, other.stream), "joining branches");
    check(cudaStreamWaitEvent(waiting.stream, event, 0), "joining branches");
  };
  return {main.stream, [&] {
            bool forked = false;
            for (const Step& step : steps) {
              if (!step.serves(pass)) continue;
              const bool on_side = step.branch == Branch::kSide;
              if (on_side && (step.joins || !forked)) join(side, main);
              if (!on_side && step.joins && forked) join(main, side);
              forked = forked || on_side;
              if (!step.stage) step.run(queue_for(pass.role, on_side ? side : main), pass);
            }
            if (forked) join(main, side);
          }};
}

}  // namespace tf::sdk::cuda
