#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

#include "sdk/base/noise.h"
#include "sdk/drafters/lilicorr/node_grid.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk {

// The walk maximises a score plus this. The reply will be sampled with this very noise, so a draft that leans its way
// is accepted more often.
TF_HOST_DEVICE inline float walk_noise(const BatchRun& run, uint32_t slot, int32_t token) {
  constexpr float kNoiseWeight = 0.5F;
  const uint64_t key = position_key(run.seed, run.position + 1 + slot);
  return kNoiseWeight * run.temperature * gumbel(mix(key ^ static_cast<uint32_t>(token)));
}

// Takes each slot's best candidate in turn. A candidate's score is the scaled cosine of its `in` factor and the `out`
// factor of the choice before it. The batch has a block of rows for each lane.
struct Walk {
  static constexpr const char* kName = "walk";

  NodeGrid grid{};
  const int32_t* tokens = nullptr;  // [nodes]
  Rows start{};                     // [block rows, factor width]: a lane's is in its first row
  Rows in{};                        // [nodes, factor width]
  Rows out{};                       // as `in`
  float scale = 0;
  float least_length = 0;
  float* scores = nullptr;   // [nodes]
  int32_t* paths = nullptr;  // [runs, slots]

  // plan() takes it on CUDA: [nodes, kMaxCandidates], a node's score after each rank of the slot before.
  float* links = nullptr;

  void plan(StepBuilder& build) {
    if (!build.on_cuda()) return;
    build.name_kernel("LiLiCorr corrector", "walk_slots");
    links = build.scratch.take<float>(size_t{build.max_rows} * kMaxCandidates);
  }
};

namespace cpu {

inline void run(const Queue& queue, const Pass& pass, const Walk& op) {
  using Factor = std::span<const float>;
  const auto dot = [](Factor a, Factor b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), std::multiplies<double>());
  };
  const auto length = [&](Factor factor) { return std::max<double>(std::sqrt(dot(factor, factor)), op.least_length); };
  queue.pool.for_each(pass.runs, size_t{3} * op.grid.nodes() * op.in.width, [&](size_t index) {
    const BatchRun& run = pass.batch->runs[index];
    Factor from = op.start[run.first_row];
    for (uint32_t slot = 0; slot < op.grid.slots; ++slot) {
      const size_t first = (index * op.grid.slots + slot) * op.grid.candidates;
      size_t chosen = first;
      float best = -HUGE_VALF;
      for (size_t node = first; node < first + op.grid.candidates; ++node) {
        const Factor to = op.in[node];
        op.scores[node] = static_cast<float>(op.scale * dot(from, to) / (length(from) * length(to)));
        const float merit = op.scores[node] + walk_noise(run, slot, op.tokens[node]);
        if (!(merit > best)) continue;
        best = merit;
        chosen = node;
      }
      op.paths[index * op.grid.slots + slot] = op.tokens[chosen];
      from = op.out[chosen];
    }
  });
}

}  // namespace cpu

namespace cuda {
void run(const Queue& queue, const Pass& pass, const Walk& op);
}

}  // namespace tf::sdk
