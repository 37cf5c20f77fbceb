#include "sdk/targets/cuda/graph.h"

namespace tf::sdk::cuda {
namespace {

void record(std::span<const Launch* const> launches, const Pass& pass, const Queue& main, const Queue& side) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  const std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> owner(event, cudaEventDestroy);
  bool forked = false;
  for (const Launch* launch : launches) {
    if (!launch->serves(pass)) continue;
    const bool on_side = launch->branch == Branch::kSide;
    const Queue& own = on_side ? side : main;
    forked = forked || on_side;
    if (launch->joins && forked) {
      check(cudaEventRecord(event, (on_side ? main : side).stream), "joining branches");
      check(cudaStreamWaitEvent(own.stream, event, 0), "joining branches");
    }
    launch->run(queue_for(pass.role, own), pass);
  }
}

}  // namespace

Graph::Graph(std::span<const Launch* const> launches, const Pass& pass, const Queue& main, const Queue& side)
    : Graph(main.stream, [&] { record(launches, pass, main, side); }) {}

Graph::Graph(cudaStream_t stream, const std::function<void()>& queue_work) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "starting a graph");
  cudaGraph_t recorded = nullptr;
  try {
    queue_work();
  } catch (...) {
    if (cudaStreamEndCapture(stream, &recorded) == cudaSuccess) cudaGraphDestroy(recorded);
    throw;
  }
  check(cudaStreamEndCapture(stream, &recorded), "recording a graph");
  cudaGraphExec_t graph = nullptr;
  const cudaError_t result = cudaGraphInstantiate(&graph, recorded, 0);
  cudaGraphDestroy(recorded);
  check(result, "building a graph");
  graph_.reset(graph);
  check(cudaGraphUpload(graph, stream), "uploading a graph");
}

void Graph::launch(cudaStream_t stream) const { check(cudaGraphLaunch(graph_.get(), stream), "launching a graph"); }

}  // namespace tf::sdk::cuda
