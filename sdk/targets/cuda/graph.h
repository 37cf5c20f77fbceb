#pragma once

#include <functional>
#include <memory>
#include <span>
#include <type_traits>

#include "sdk/targets/cuda/program.h"

namespace tf::sdk::cuda {

// Launches recorded once and replayed as one.
class Graph {
 public:
  // The launches' two branches are recorded through `main` and `side`; every side launch must be joined by the end.
  Graph(std::span<const Launch* const> launches, const Pass& pass, const Queue& main, const Queue& side);
  // Records what `queue_work` puts on the stream.
  Graph(cudaStream_t stream, const std::function<void()>& queue_work);

  void launch(cudaStream_t stream) const;

 private:
  std::unique_ptr<std::remove_pointer_t<cudaGraphExec_t>, decltype(&cudaGraphExecDestroy)> graph_{nullptr,
                                                                                                  cudaGraphExecDestroy};
};

}  // namespace tf::sdk::cuda
