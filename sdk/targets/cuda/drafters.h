// Drafters as lists of plain ops. They store what they follow by position, so rows taken back are simply written over.
#pragma once

#include "sdk/ops/rowwise/cuda.h"
#include "sdk/ops/trail/cuda.h"
#include "sdk/targets/cuda/builder.h"

namespace tf::sdk::cuda {

// Each fills Program::follow and Program::propose, once the model is lowered.
void lower_mtp(Builder& build, const Mtp& mtp);
// `taps` is memory that the model's blocks leave alone.
void lower_lilicorr(Builder& build, const LiLiCorr& drafter, const Operand& taps);

// What LiLiCorr's pass leaves for its corrector, a block of rows for each proposal.
struct DraftBlocks {
  Rows normed;
  Rows logits;
  Rows context;  // in every row, that of its lane's last position
};

// Leaves the drafts in Program::drawn, as [proposals, slots].
void lower_corrector(Builder& build, const LiLiCorr& drafter, const DraftBlocks& blocks);

// Its latest row is part of a snapshot.
inline Trail make_trail(Builder& build) {
  const Trail trail{
      rows_in(build.memory.lane_state, build.model.hidden(), size_t{build.memory.lanes} * kMaxWindowRows)};
  build.program.state.emplace_back([trail](const Prefix& prefix, Regions& regions) {
    regions.add(trail.at(prefix.lane, prefix.position - 1), trail.rows.width);
  });
  return trail;
}

// An RMS norm into fp32 rows and an operand.
inline Rowwise norm_both_ways(Builder& build, const Rows& input, const Vector& gain) {
  const Rowwise norm{.input = input,
                     .gain = build.floats(gain),
                     .epsilon = build.norm_epsilon,
                     .output = build.rows(input.width),
                     .operand = build.operand(input.width)};
  build.add("norm", norm);
  return norm;
}

}  // namespace tf::sdk::cuda
