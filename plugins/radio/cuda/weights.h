// A tower's weights on the device: all bf16 and row-major, in one buffer that the host keeps across a swap.
#pragma once

#include <cstdint>
#include <vector>

#include "abi/device.h"
#include "plugins/radio/ops/linear.h"
#include "plugins/radio/tower.h"
#include "sdk/program/step_builder.h"

namespace tf::radio::cuda {

// What the tower lacks is null.
struct Weights {
  struct Norm {
    const uint16_t* gain = nullptr;
    const uint16_t* bias = nullptr;
  };

  // A layer scale is folded into the Linear before it.
  struct Block {
    Norm norm1;
    LinearWeights qkv;
    LinearWeights projection;
    Norm norm2;
    LinearWeights up;
    LinearWeights down;
  };

  LinearWeights embedder;
  LinearWeights video_embedder;
  const uint16_t* positions = nullptr;
  const uint16_t* prefix = nullptr;
  std::vector<Block> blocks;
  Norm final_norm;
  const uint16_t* projector_gain = nullptr;
  LinearWeights projector_up;
  LinearWeights projector_down;
};

// Changes with anything in place_weights() that moves a byte.
inline constexpr const char* kLayoutId = "bf16-rows/1";

// Takes the places from build.lasting, and adds the uploads that fill them. `device` is null when planning.
Weights place_weights(sdk::StepBuilder& build, const Tower& tower, const tf_device* device);

}  // namespace tf::radio::cuda
