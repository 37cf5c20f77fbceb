#include "sdk/contract/op.h"
#include "sdk/drafters/lilicorr/lane_cases.h"
#include "sdk/drafters/lilicorr/node_attention.h"
#include "sdk/ops/attention/cases.h"
#include "sdk/ops/attention/formula.h"

namespace tf::sdk::contract {
namespace {

using formula::Values;
using formula::View;

// One head of one node, which is in `slot`. keys and values: [slots, candidates, dim]; relative: [2 * slots + 1].
Values attended(View query, View keys, View values, size_t slot, View relative, double same) {
  const size_t slots = relative.size() / 2;
  Values scores = formula::scaled_scores(query, keys);
  for (size_t key = 0; key < scores.size(); ++key) {
    const size_t key_slot = key / (scores.size() / slots);
    scores[key] += relative[slot + slots - key_slot] + (key_slot == slot ? same : 0);
  }
  return formula::weighed(scores, -HUGE_VAL, values);
}

// n: the heads; k: a head's width.
void node_attention(Trial& trial) {
  const NodeGrid grid = grid_of(trial);
  const uint32_t heads = trial.shape().n;
  const size_t dim = trial.shape().k;
  const size_t width = heads * dim;
  const size_t nodes = grid.nodes();
  const float size = trial.exact_sums() ? 0 : 2;
  const Table relative = trial.random("relative", heads, 2 * grid.slots + 1, -size, size);
  const Table same = trial.random("same", 1, heads, -size, size);
  Table x = rows_of_lanes(trial, "joint", nodes, 3 * width, 1, true);
  const Tensor output = trial.output(x.rows, width, Layout::kOperand);
  // The values' chain and the weights' own, and a division.
  const Precision precision{output.type(), 2.0 * grid.nodes() + 1, 1};
  for (size_t node = 0; node < x.rows; ++node) {
    for (float& query : x[node].first(width)) query *= 4 * size;
    if (trial.exact_sums() && node % nodes == 0)
      make_columns_cancel(trial, x, {node, node + nodes}, 2 * width, precision, 65535);
  }

  run_op(trial, {.rows = x.rows},
         NodeAttend{as_rows(trial.input(x, Layout::kOpenRows)), grid, heads, trial.input(relative.values),
                    trial.input(same.values), as_operand(output)});

  check_lanes(trial, output, {.precision = precision}, [&](uint32_t node) {
    const cpu::Range lane{node / nodes * nodes, node / nodes * nodes + nodes};
    std::vector<Expected> expected;
    for (size_t head = 0; head < heads; ++head) {
      const Values query = part_of(x, {node, node + 1}, head * dim, dim);
      const Values keys = part_of(x, lane, width + head * dim, dim);
      // A score's sum, scale and biases, its distance from the top, and the exponential; the same again in the total.
      const double most = score_size(query) + 2 * size;
      const double exponent = gamma(static_cast<double>(dim) + 5 + 4 + 2) * most + gamma(exp_rounds(2 * most));
      expect_weighed(expected, part_of(x, lane, 2 * width + head * dim, dim),
                     trial.exact_sums() ? 0 : std::expm1(2 * exponent), [&](View values) {
                       return attended(query, keys, values, grid.slot(node), formula::widen(relative[head]),
                                       same[0][head]);
                     });
    }
    return expected;
  });
}

}  // namespace

void add_node_attention_cases(Cases& cases) {
  cases.add({.name = "node_attention",
             .body = node_attention,
             .kernels = {"attend_nodes"},
             .served = {{32, 3, 14, 43}, {2, 8, 128, 78}, {1, 1, 130, 78}, {1, 2, 64, 12}},
             .small = {{3, 3, 14, 43}, {1, 1, 130, 78}},
             .accum = Type::kF32,
             .invariance = Invariance::kRound,
             .ops = {NodeAttend::kName}});
}

}  // namespace tf::sdk::contract
