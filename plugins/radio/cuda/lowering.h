// A pass as steps. They are built without a device, so the plan learns its needs from the same steps.
#pragma once

#include <span>

#include "plugins/radio/cuda/weights.h"
#include "plugins/radio/target.h"
#include "sdk/cuda/staging.h"

namespace tf::radio::cuda {

class Lowering {
 public:
  // Places the weights in build.lasting, and the activations of the largest pass in build.scratch. The arguments
  // outlive it and its steps. A plan, whose steps never run, has no `blas` and no `staging`.
  Lowering(sdk::StepBuilder& build, const Tower& tower, sdk::cuda::Blas* blas = nullptr,
           sdk::cuda::Staging* staging = nullptr, const tf_device* device = nullptr);

  // A pass is these three, in this order. From the pixels to the residual stream:
  void add_inputs(const Pass& pass);
  // Blocks [first, end), whose steps depend on the number of rows alone.
  void add_blocks(size_t first, size_t end, uint32_t rows);
  // From the residual stream to the host.
  void add_outputs(const Pass& pass);

  uint32_t rows_of(const Pass& pass) const { return tower_.prefix.rows + static_cast<uint32_t>(pass.grid.count()); }

 private:
  template <typename Op>
  void add(double multiply_adds, const Op& op);
  void add_frame(const Pass& pass, uint32_t frame);
  void normalize(const Weights::Norm& norm, uint32_t rows);
  // The width of `finish` is set here.
  void linear(const LinearWeights& weights, const uint16_t* x, Finish finish);
  template <typename T>
  void fetch(const uint16_t* from, size_t count, T* to);

  sdk::StepBuilder& build_;
  const Tower& tower_;
  sdk::cuda::Blas* const blas_;
  sdk::cuda::Staging* const staging_;
  const Weights weights_;

  uint16_t* hidden_;          // [rows, width]: the residual stream
  uint16_t* branch_;          // as large: a norm's or attention's output
  uint16_t* wide_;            // the patches; [q k v]; an MLP's middle
  float* unfinished_;         // a picture being resized; in `wide_`, after the patches
  uint8_t* band_;             // one piece of the staging buffer
  std::span<float> scratch_;  // a band after its width pass; sums that wait for their bias
};

}  // namespace tf::radio::cuda
