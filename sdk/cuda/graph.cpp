#include "sdk/cuda/graph.h"

namespace tf::sdk::cuda {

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
