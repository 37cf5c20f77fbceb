#pragma once

#include <functional>
#include <memory>
#include <type_traits>

#include "sdk/cuda/launch.h"

namespace tf::sdk::cuda {

// Launches recorded once and replayed as one.
class Graph {
 public:
  // Records what `queue_work` puts on the stream.
  Graph(cudaStream_t stream, const std::function<void()>& queue_work);

  void launch(cudaStream_t stream) const;

 private:
  std::unique_ptr<std::remove_pointer_t<cudaGraphExec_t>, decltype(&cudaGraphExecDestroy)> graph_{nullptr,
                                                                                                  cudaGraphExecDestroy};
};

}  // namespace tf::sdk::cuda
