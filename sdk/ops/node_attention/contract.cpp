#include "sdk/ops/candidates/contract.h"
#include "sdk/contract/cuda.h"
#include "sdk/ops/node_attention/cpu.h"
#include "sdk/ops/node_attention/formula.h"
#include "sdk/ops/ring_attention/contract.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/node_attention/cuda.h"
#endif

namespace tf::sdk::contract {
namespace {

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

  const Tensor joint = trial.input(x, Layout::kOpenRows);
  if (trial.on_cuda()) {
#ifdef TF_WITH_CUDA
    run_op(trial, {.rows = x.rows},
           cuda::NodeAttend{as_rows(joint), grid, heads, trial.input(relative.values), trial.input(same.values),
                            as_operand(output)});
#endif
  } else {
    trial.run([&] {
      for (size_t task = 0; task < x.rows / nodes * heads; ++task) {
        const size_t first = task / heads * nodes;
        cpu::node_attention(joint.cpu().slice(first, nodes), grid.candidates, {relative.values, same.values},
                            task % heads, output.cpu().slice(first, nodes));
      }
    });
  }

  check_lanes(trial, output, {.precision = precision}, [&](uint32_t node) {
    const cpu::Range lane{node / nodes * nodes, node / nodes * nodes + nodes};
    std::vector<Expected> expected;
    for (size_t head = 0; head < heads; ++head) {
      const formula::Values query = part_of(x, {node, node + 1}, head * dim, dim);
      const formula::Values keys = part_of(x, lane, width + head * dim, dim);
      // A score's sum, scale and biases, its distance from the top, and the exponential; the same again in the total.
      const double most = score_size(query) + 2 * size;
      const double exponent = gamma(static_cast<double>(dim) + 5 + 4 + 2) * most + gamma(exp_rounds(2 * most));
      expect_weighed(expected, part_of(x, lane, 2 * width + head * dim, dim),
                     trial.exact_sums() ? 0 : std::expm1(2 * exponent), [&](formula::View values) {
                       return formula::node_attention(query, keys, values, grid.slot(node),
                                                      formula::widen(relative[head]), same[0][head]);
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
             .served = {{16, 3, 14, 43}, {2, 8, 128, 78}, {1, 1, 130, 78}, {1, 2, 64, 12}},
             .small = {{3, 3, 14, 43}, {1, 1, 130, 78}},
             .accum = Type::kF32,
             .invariance = Invariance::kRound});
}

}  // namespace tf::sdk::contract
