#include "plugins/radio/cuda/layers.h"

#include <algorithm>

#include "plugins/radio/ops/attention/cuda.h"
#include "plugins/radio/ops/layer_norm/cuda.h"
#include "plugins/radio/ops/position/cuda.h"
#include "plugins/radio/ops/shuffle/cuda.h"
#include "sdk/cuda/hopper.h"

namespace tf::radio::cuda {

Layers::Layers(const Tower& tower, const Weights& weights, const Workspace& space, const tf_device& device,
               const sdk::cuda::Queue& queue)
    : tower_(tower),
      weights_(weights),
      space_(space),
      queue_(queue),
      hopper_(sdk::cuda::hopper_kernels_allowed(device.target->compute_capability)),
      blas_(device) {}

void Layers::embed(Grid grid, bool tubelet) {
  run(queue_, PlacePositions{.prefix = weights_.prefix,
                             .prefix_rows = tower_.prefix.rows,
                             .table = weights_.positions,
                             .table_side = tower_.table_side,
                             .align_corners = tower_.align_corners,
                             .grid_width = grid.width,
                             .grid_height = grid.height,
                             .out = space_.hidden,
                             .width = tower_.width});
  uint16_t* patches = space_.hidden + size_t{tower_.prefix.rows} * tower_.width;
  linear(tubelet ? weights_.video_embedder : weights_.embedder, space_.wide,
         {.residual = patches, .out = patches, .rows = static_cast<uint32_t>(grid.count())});
}

void Layers::attend(const Weights::Block& block, uint32_t rows) {
  normalize(block.norm1, rows);
  linear(block.qkv, space_.branch, {.out = space_.wide, .rows = rows});
  const Attend op{space_.wide, space_.branch, rows, rows, tower_.heads, tower_.head_width()};
  hopper_ ? run_hopper(queue_, op) : run_portable(queue_, op);
  linear(block.projection, space_.branch, {.residual = space_.hidden, .out = space_.hidden, .rows = rows});
}

void Layers::feed_forward(const Weights::Block& block, uint32_t rows) {
  normalize(block.norm2, rows);
  linear(block.up, space_.branch, {.activation = Activation::kErfGelu, .out = space_.wide, .rows = rows});
  linear(block.down, space_.wide, {.residual = space_.hidden, .out = space_.hidden, .rows = rows});
}

const uint16_t* Layers::features(uint32_t rows) {
  if (!tower_.final_norm) return space_.hidden;
  normalize(weights_.final_norm, rows);
  return space_.branch;
}

const uint16_t* Layers::project(const uint16_t* features, Grid grid) {
  const auto rows = static_cast<uint32_t>(grid.count() / kPatchesPerRow);
  uint16_t* spare = features == space_.hidden ? space_.branch : space_.hidden;
  run(queue_, Shuffle{.features = features + size_t{tower_.prefix.rows} * tower_.width,
                      .gain = weights_.projector_gain,
                      .epsilon = Projector::kEpsilon,
                      .out = spare,
                      .rows = rows,
                      .width = tower_.width,
                      .grid_width = grid.width});
  linear(weights_.projector_up, spare, {.activation = Activation::kRelu2, .out = space_.wide, .rows = rows});
  linear(weights_.projector_down, space_.wide, {.out = spare, .rows = rows});
  return spare;
}

void Layers::normalize(const Weights::Norm& norm, uint32_t rows) {
  run(queue_, Normalize{space_.hidden, norm.gain, norm.bias, tower_.epsilon, space_.branch, rows, tower_.width});
}

// The bias and the residual join the product's fp32 sums. Its GELU epilogue is the tanh form, so that is no use here.
void Layers::linear(const Weights::Linear& weights, const uint16_t* x, Finish finish) {
  finish.width = weights.outputs;
  const sdk::cuda::Matmul product{.shape = {finish.rows, weights.outputs, weights.inputs},
                                  .x = x,
                                  .w = weights.weight,
                                  .y = finish.out,
                                  .bias = weights.bias,
                                  .addend = finish.residual};
  if (weights.bias != nullptr && !blas_.takes(product)) return linear_with_glue(weights, x, finish);
  blas_.run(queue_, product);
  if (finish.activation != Activation::kNone) run(queue_, Pointwise{finish.out, finish});
}

// As many rows at a time as the scratch has sums for.
void Layers::linear_with_glue(const Weights::Linear& weights, const uint16_t* x, const Finish& finish) {
  const auto most_rows = static_cast<uint32_t>(space_.scratch_values / weights.outputs);
  for (uint32_t first = 0; first < finish.rows; first += most_rows) {
    Finish part = finish;
    part.rows = std::min(most_rows, finish.rows - first);
    part.out += size_t{first} * finish.width;
    if (part.residual != nullptr) part.residual += size_t{first} * finish.width;
    blas_.run(queue_,
              {.shape = {.rows = part.rows, .n = weights.outputs, .k = weights.inputs, .out = sdk::cuda::Element::kF32},
               .x = x + size_t{first} * weights.inputs,
               .w = weights.weight,
               .y = space_.scratch});
    run(queue_, Glue{space_.scratch, weights.bias, part});
  }
}

}  // namespace tf::radio::cuda
