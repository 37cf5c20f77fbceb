#pragma once

#include <map>
#include <span>
#include <string>

#include "sdk/engine/device_buffer.h"
#include "sdk/targets/cuda/graph.h"

namespace tf::sdk::cuda {

// Runs a drafter's proposals as graphs, and waits for the device once.
class Proposer {
 public:
  // The model and the program outlive it.
  Proposer(const Model& model, const Program& program, const tf_device& device, uint32_t lanes, const Queue& main,
           const Queue& side);

  // As Executor::propose.
  void propose(std::span<const Run> proposals, const TraceSink& trace);

 private:
  struct Step;

  void propose_blocks(std::span<const Run> proposals, const TraceSink& trace);
  void propose_steps(std::span<const Run> proposals, const TraceSink& trace);
  void run(uint32_t lanes, const TraceSink& trace, const std::string& prefix) const;
  Pass pass(uint32_t lanes) const;
  void copy(void* to, const void* from, size_t bytes) const;

  const LiLiCorr* lilicorr_;  // null for MTP
  const Program& program_;
  Queue main_;
  DeviceBuffer steps_;                // pinned
  std::map<uint32_t, Graph> graphs_;  // by the most lanes that each serves
};

}  // namespace tf::sdk::cuda
