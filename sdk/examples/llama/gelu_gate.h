// An op that the SDK does not have: gelu(gate) * up, with GELU in its tanh form.
#pragma once

#include <cmath>
#include <span>

#include "sdk/ops/host_device.h"
#ifdef TF_WITH_CUDA
#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"
#endif

namespace llama {

// (1 + tanh(u)) / 2 is the sigmoid of 2 u, which does not cancel below 0.
TF_HOST_DEVICE inline float gelu(float x) { return x / (1 + expf(-x * (1.5957691216F + 0.0713548163F * x * x))); }

// On the CPU, in place.
inline void gelu_gate(std::span<float> up, std::span<const float> gate) {
  for (size_t i = 0; i < up.size(); ++i) up[i] *= gelu(gate[i]);
}

#ifdef TF_WITH_CUDA
struct GeluGate {
  tf::sdk::cuda::Rows gate;
  tf::sdk::cuda::Rows up;
  tf::sdk::cuda::Operand output;
};

// Builder::add and the contract's run_op call an op's `run`.
void run(const tf::sdk::cuda::Queue& queue, const tf::sdk::cuda::Pass& pass, const GeluGate& op);
#endif

}  // namespace llama
