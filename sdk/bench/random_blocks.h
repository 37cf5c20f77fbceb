// Blocks at Bolt's and Super's widths, with no checkpoint behind them.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "sdk/cuda/launch.h"
#include "sdk/fused/lone_rounds.h"
#include "sdk/model/model.h"

namespace tf::sdk::bench {

using DeviceMemory = std::unique_ptr<std::byte, decltype(&cudaFree)>;

// Filled with seeded bf16 noise of about unit size.
DeviceMemory noise(size_t bytes);

// For the formats of both models.
fused::Tuning fused_tuning();

// Copies of one kind of block, enough that their weights do not stay in L2, lowered and ready to run.
class RandomBlocks {
 public:
  // `kind` is a word of the command line. Lane l owns pages l * pages_per_lane onwards.
  RandomBlocks(const std::string& kind, uint32_t lanes, uint32_t pages_per_lane, const fused::Tuning& tuning,
               const cuda::Queue& queue);

  const Program& program() const { return program_; }
  const std::vector<Steps>& copies() const { return copies_; }
  uint32_t vocab() const { return model_.embeddings.rows; }

 private:
  Model model_;
  std::vector<DeviceMemory> memory_;
  Program program_;
  std::vector<Steps> copies_;
};

}  // namespace tf::sdk::bench
