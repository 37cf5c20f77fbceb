// A round of one row is bound by the number of its kernels. This gives a model a round in which every run of Mamba and
// latent MoE blocks is one kernel, together with the projections of the attention blocks at its ends.
#pragma once

#include <array>
#include <vector>

#include "sdk/fused/phases.h"
#include "sdk/lowering/builder.h"

namespace tf::sdk::fused {

struct LoneRow;

// A plugin's choices. kernel.cuh's tuning_for() makes one.
struct Tuning {
  std::vector<Format> formats;  // blocks with weights in any other keep their own kernels
  // Returns false on a card that cannot run it: one before sm_90, or with too few SMs.
  bool (*launch)(const cuda::Queue& queue, const Pass& pass, const LoneRow& op) = nullptr;
  uint32_t stage_bytes = 41 << 10;  // of the ring of weights, where there is room for three
  // Memory idles in a MoE block: after its norm, while it routes, and after its combine. At each of the three an SM
  // calls so many KiB of the next block's first weights to L2. Too many delay the exchange that follows.
  std::array<uint16_t, 3> called_kib{};
};

struct LoneRow {
  static constexpr const char* kName = "lone_row";

  Row row{};
  std::vector<Phase> phases;  // what `row` points to
  Tuning tuning;
  Steps replaced;  // whose bits it gives

  void plan(StepBuilder& build) const {
    build.name_kernel("one-row round", "fused_row from sm_90 on, or hopper_fused_row");
  }
};

void run(const cuda::Queue& queue, const Pass& pass, const LoneRow& op);

// `blocks` as they run for a lone row, with a LoneRow wherever one can stand for some of their steps.
Steps fuse_blocks(Builder& build, const Steps& blocks, const Tuning& tuning);

// For Model::tune. It does nothing on the CPU.
void fuse_lone_rounds(Builder& build, const Tuning& tuning);

}  // namespace tf::sdk::fused
