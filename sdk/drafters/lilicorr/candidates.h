#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "sdk/drafters/lilicorr/node_grid.h"
#include "sdk/ops/sample/sample.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk {

inline constexpr uint32_t kCandidateFeatures = 5;

// What the corrector is told of the candidate ranked `rank` of `count`, after a LayerNorm. All arrays have 5 values.
TF_HOST_DEVICE inline void candidate_features(float log_prob, float best_log_prob, uint32_t rank, uint32_t count,
                                              const float* gain, const float* bias, float* out) {
  constexpr float kEpsilon = 1e-5F;
  out[0] = log_prob;
  out[1] = expf(log_prob);
  out[2] = log_prob - best_log_prob;
  out[3] = static_cast<float>(rank) / static_cast<float>(count - 1);
  out[4] = rank == 0 ? 1 : 0;
  float mean = 0;
  for (uint32_t i = 0; i < kCandidateFeatures; ++i) mean += out[i] / kCandidateFeatures;
  float variance = 0;
  for (uint32_t i = 0; i < kCandidateFeatures; ++i) variance += (out[i] - mean) * (out[i] - mean) / kCandidateFeatures;
  const float scale = 1 / sqrtf(variance + kEpsilon);
  for (uint32_t i = 0; i < kCandidateFeatures; ++i) out[i] = (out[i] - mean) * scale * gain[i] + bias[i];
}

// Each slot's best tokens, the lower id first in a tie and NaNs last. The pass has a row for each node.
struct TopCandidates {
  static constexpr const char* kName = "candidates";

  Rows logits{};  // [block rows, vocab], where vocab is at least grid.candidates
  NodeGrid grid{};
  const float* gain = nullptr;  // the features' LayerNorm
  const float* bias = nullptr;
  int32_t* tokens = nullptr;   // [nodes]: valid ids whatever the logits hold, so garbage rows can be embedded
  float* log_probs = nullptr;  // [nodes]
  Operand features{};          // [nodes, kCandidateFeatures]

  GroupSummary* groups = nullptr;  // plan() takes it on CUDA: [nodes / grid.candidates, kSampleGroups]

  void plan(StepBuilder& build) {
    if (!build.on_cuda()) return;
    build.name_kernel("LiLiCorr corrector", "top_candidates");
    groups = build.scratch.take<GroupSummary>(size_t{build.max_rows} / grid.candidates * kSampleGroups);
  }
};

namespace cpu {

// Fills `best` by insertion.
inline void top_ids(std::span<const float> logits, std::span<int32_t> best) {
  const auto merit = [&](int32_t id) { return std::isnan(logits[id]) ? -HUGE_VALF : logits[id]; };
  for (int32_t id = 0; std::cmp_less(id, logits.size()); ++id) {
    for (size_t rank = std::min<size_t>(id, best.size());; --rank) {
      const bool rises = rank > 0 && merit(id) > merit(best[rank - 1]);
      if (rank < best.size()) best[rank] = rises ? best[rank - 1] : id;
      if (!rises) break;
    }
  }
}

inline void run(const Queue& queue, const Pass& pass, const TopCandidates& op) {
  const uint32_t count = op.grid.candidates;
  queue.pool.for_each(pass.rows / count, kExpCost * op.logits.width, [&](size_t slot) {
    const size_t first = slot * count;
    const std::span<const float> logits = op.logits[op.grid.block_row(first)];
    top_ids(logits, {op.tokens + first, count});
    const float top = logits[op.tokens[first]];
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - top);
    for (size_t node = first; node < first + count; ++node) {
      op.log_probs[node] = logits[op.tokens[node]] - top - static_cast<float>(std::log(total));
      candidate_features(op.log_probs[node], op.log_probs[first], node - first, count, op.gain, op.bias,
                         op.features[node].data());
    }
  });
}

}  // namespace cpu

namespace cuda {
void run(const Queue& queue, const Pass& pass, const TopCandidates& op);
}

}  // namespace tf::sdk
