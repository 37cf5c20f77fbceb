// A tower's weights on the device: all bf16 and row-major, in one buffer that the host keeps across a swap.
#pragma once

#include <cstdint>
#include <vector>

#include "plugins/radio/cuda/staging.h"
#include "plugins/radio/tower.h"

namespace tf::radio::cuda {

// What the tower lacks is null.
struct Weights {
  struct Linear {
    const uint16_t* weight = nullptr;
    const uint16_t* bias = nullptr;
    uint32_t outputs = 0;
    uint32_t inputs = 0;
  };

  struct Norm {
    const uint16_t* gain = nullptr;
    const uint16_t* bias = nullptr;
  };

  // A layer scale is folded into the Linear before it.
  struct Block {
    Norm norm1;
    Linear qkv;
    Linear projection;
    Norm norm2;
    Linear up;
    Linear down;
  };

  Linear embedder;
  Linear video_embedder;
  const uint16_t* positions = nullptr;
  const uint16_t* prefix = nullptr;
  std::vector<Block> blocks;
  Norm final_norm;
  const uint16_t* projector_gain = nullptr;
  Linear projector_up;
  Linear projector_down;
};

uint64_t weight_bytes(const Tower& tower);
// Borrows `buffer` from the host, and fills it unless an earlier holder has.
Weights load_weights(const Tower& tower, const tf_device& device, Staging& staging, sdk::DeviceBuffer& buffer);

}  // namespace tf::radio::cuda
