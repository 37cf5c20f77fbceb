// The tower's layers as launches. Each call only queues them.
#pragma once

#include "plugins/radio/cuda/weights.h"
#include "plugins/radio/cuda/workspace.h"
#include "plugins/radio/ops/glue/cuda.h"
#include "plugins/radio/target.h"
#include "sdk/cuda/blas.h"

namespace tf::radio::cuda {

class Layers {
 public:
  // The arguments outlive it.
  Layers(const Tower& tower, const Weights& weights, const Workspace& space, const tf_device& device,
         const sdk::cuda::Queue& queue);

  // From the patches to the residual stream.
  void embed(Grid grid, bool tubelet);
  // The two halves of a block.
  void attend(const Weights::Block& block, uint32_t rows);
  void feed_forward(const Weights::Block& block, uint32_t rows);
  // Gives the tower's own output, [rows, width].
  const uint16_t* features(uint32_t rows);
  // Gives the projector's, from that.
  const uint16_t* project(const uint16_t* features, Grid grid);

 private:
  void normalize(const Weights::Norm& norm, uint32_t rows);
  // `finish` may have an activation or a residual. Its width is set here.
  void linear(const Weights::Linear& weights, const uint16_t* x, Finish finish);
  void linear_with_glue(const Weights::Linear& weights, const uint16_t* x, const Finish& finish);

  const Tower& tower_;
  const Weights& weights_;
  const Workspace& space_;
  const sdk::cuda::Queue queue_;
  const bool hopper_;
  sdk::cuda::Blas blas_;
};

}  // namespace tf::radio::cuda
