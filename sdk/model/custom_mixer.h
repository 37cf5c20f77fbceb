// A block of a plugin's own, which lowers itself onto each target. sdk/examples/llama/gelu_mlp.cpp is one.
#pragma once

#include <memory>
#include <vector>

#include "sdk/error.h"
#include "sdk/targets/cpu/mixer.h"

namespace tf::sdk {

namespace cuda {
struct Builder;
struct Operand;
}  // namespace cuda

// It lives as long as the model, so what it lowers to may point into it.
class CustomMixer {
 public:
  virtual ~CustomMixer() = default;

  // For the plan's formats and bytes.
  virtual std::vector<const Matrix*> matrices() const = 0;

  virtual cpu::MixerBytes measure_cpu() const = 0;
  virtual std::unique_ptr<cpu::Mixer> lower_cpu(const cpu::Setting& setting) const = 0;

  // Adds launches that take the normed `input` and add their result to build.residual. Planning calls it too, so it
  // touches no device and reads no weight. Without it, --target auto falls back to the CPU.
  virtual void lower_cuda(cuda::Builder& /*build*/, const cuda::Operand& /*input*/) const {
    throw Error(TF_UNSUPPORTED, "a block of the plugin's own has no CUDA kernel");
  }
};

}  // namespace tf::sdk
