#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

#include "sdk/drafters/lilicorr/node_grid.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk {

// Each node sees all the nodes of its lane, at most kMaxNodes, in fp32. The pass has a row for each node.
struct NodeAttend {
  static constexpr const char* kName = "node_attention";

  Rows joint{};  // [nodes, 3 * width]: queries, keys and values
  NodeGrid grid{};
  uint32_t heads = 0;
  const float* relative_bias = nullptr;  // [heads, 2 * slots + 1]
  const float* same_bias = nullptr;      // [heads]
  Operand output{};

  // A scaled score with its biases, which go by the slots of the two nodes.
  TF_HOST_DEVICE float biased(float score, uint32_t head, uint32_t node, uint32_t key) const {
    const uint32_t distance = grid.slot(node) + grid.slots - grid.slot(key);
    return score + relative_bias[head * (2 * grid.slots + 1) + distance] +
           (distance == grid.slots ? same_bias[head] : 0);
  }

  void plan(StepBuilder& build) const {
    if (build.on_cuda()) build.name_kernel("LiLiCorr corrector", "attend_nodes");
  }
};

namespace cpu {

inline void run(const Queue& queue, const Pass& pass, const NodeAttend& op) {
  const size_t nodes = op.grid.nodes();
  const size_t width = op.output.width;
  const size_t dim = width / op.heads;
  const float scale = 1 / std::sqrt(static_cast<float>(dim));
  queue.pool.for_each(size_t{pass.rows} * op.heads, 2 * nodes * dim, [&](size_t task) {
    const size_t head = task / pass.rows;
    const size_t node = task % pass.rows;
    const float* query = &op.joint[node][head * dim];
    const float* keys = &op.joint[node / nodes * nodes][width + head * dim];

    std::array<float, kMaxNodes> room{};
    const std::span<float> scores = std::span(room).first(nodes);
    for (size_t key = 0; key < nodes; ++key) {
      const float dot = std::inner_product(query, query + dim, keys + key * op.joint.stride, 0.0F);
      scores[key] = op.biased(dot * scale, head, node, key);
    }
    const float peak = std::ranges::max(scores);
    for (float& score : scores) score = std::exp(score - peak);
    const float total = std::accumulate(scores.begin(), scores.end(), 0.0F);

    const std::span<float> out = op.output[node].subspan(head * dim, dim);
    std::ranges::fill(out, 0.0F);
    for (size_t key = 0; key < nodes; ++key) {
      const float* values = keys + key * op.joint.stride + width;
      for (size_t i = 0; i < dim; ++i) out[i] += scores[key] * values[i];
    }
    for (float& value : out) value /= total;
  });
}

}  // namespace cpu

namespace cuda {
void run(const Queue& queue, const Pass& pass, const NodeAttend& op);
}

}  // namespace tf::sdk
