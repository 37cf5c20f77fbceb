#include "sdk/ops/attention_backward/formula.h"
#include "tests/sdk/ops/attention_backward/chain.h"

namespace tf::testing {
namespace {

namespace formula = sdk::formula;
using formula::Values;
using formula::View;

void append(Values& tensor, View more) { tensor.insert(tensor.end(), more.begin(), more.end()); }

Values prep(const Layer& layer) {
  const auto& g = layer.geometry;
  Values qkv;
  for (uint32_t row = 0; row < g.rows; ++row) {
    const Values angles = formula::rotary_angles(layer.frequencies, g.first_position + row);
    for (uint32_t i = row * g.heads; i < (row + 1) * g.heads; ++i) {
      append(qkv, formula::prep(formula::head_of(layer.q, 2 * i, g.head_dim), layer.q_gain, angles, g.epsilon));
    }
    for (uint32_t i = row * g.kv_heads; i < (row + 1) * g.kv_heads; ++i) {
      append(qkv, formula::prep(formula::head_of(layer.k, i, g.head_dim), layer.k_gain, angles, g.epsilon));
    }
    append(qkv, formula::head_of(layer.v, row, g.kv_heads * g.head_dim));
  }
  return qkv;
}

}  // namespace

Gradients chain_formulas(const Layer& layer) {
  const auto& g = layer.geometry;
  const auto angles = [&](uint32_t row) { return formula::rotary_angles(layer.frequencies, g.first_position + row); };
  Gradients out{Values(layer.q.size()), {}, {}};

  Values d_o;
  for (size_t at = 0; at < layer.y.size(); ++at) {
    const double dy = formula::axpy(layer.dy_nudge[at], formula::sum_parts(layer.dy_parts, layer.y.size(), at, 0));
    const size_t gate = (at / g.head_dim * 2 + 1) * g.head_dim + at % g.head_dim;
    const formula::GateGradients step = formula::gate_back(layer.q[gate], layer.y[at], dy);
    d_o.push_back(step.d_o);
    out.q[gate] = step.dz;
  }

  const Values qkv = prep(layer);
  const formula::Attended attended{g, qkv, layer.prefix_keys, layer.prefix_values, d_o};
  Values p;
  Values ds;
  for (uint32_t head = 0; head < g.heads; ++head) {
    for (uint32_t row = 0; row < g.rows; ++row) {
      const formula::QueryGradients step = formula::query_back(attended, row, head);
      append(p, step.p);
      append(ds, step.ds);
      const size_t slot = 2 * (size_t{row} * g.heads + head);
      const View x = formula::head_of(layer.q, slot, g.head_dim);
      std::ranges::copy(formula::prep_back(x, layer.q_gain, angles(row), g.epsilon, step.dq),
                        &out.q[slot * g.head_dim]);
    }
  }

  for (uint32_t row = 0; row < g.rows; ++row) {
    for (uint32_t kv_head = 0; kv_head < g.kv_heads; ++kv_head) {
      const formula::KeyValueGradients step = formula::key_value_back(attended, p, ds, row, kv_head);
      const View x = formula::head_of(layer.k, row * g.kv_heads + kv_head, g.head_dim);
      append(out.k, formula::prep_back(x, layer.k_gain, angles(row), g.epsilon, step.dk));
      append(out.v, step.dv);
    }
  }
  return out;
}

}  // namespace tf::testing
