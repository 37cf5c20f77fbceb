// The cases of q and kv.
#include <algorithm>
#include <array>

#include "sdk/contract/op.h"
#include "sdk/ops/attention_backward/case_bodies.h"
#include "sdk/ops/attention_backward/formula.h"

namespace tf::sdk::attention_backward {
namespace {

using namespace contract;
using formula::Values;
using formula::View;

// A tile sums runs of 32 terms, and then the runs.
double tile_depth(uint32_t terms, uint32_t times = 1) { return 32 + times * std::ceil(terms / 32.0); }

double dot_of_sizes(View a, View b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += std::fabs(a[i] * b[i]);
  return sum;
}

// Rows of equal count, side by side.
Table join(std::initializer_list<Table> parts) {
  Table joined(parts.begin()->rows, 0);
  for (const Table& part : parts) joined.width += part.width;
  for (uint32_t row = 0; row < joined.rows; ++row) {
    for (const Table& part : parts) joined.values.insert(joined.values.end(), part[row].begin(), part[row].end());
  }
  return joined;
}

// For the sums gate. A weights head times an integer head climbs for half its terms and then comes all the way down,
// leaving only the first, which is small.
void make_weights(Table& table, uint32_t head_dim) {
  for (size_t at = 0; at < table.values.size(); ++at) {
    const uint32_t i = at % head_dim;
    table.values[at] = i == 0 ? 1.0F : i < head_dim / 2 ? 63.0F : i == head_dim / 2 ? 0.0F : -63.0F;
  }
}

// From values in [-2, 2].
void make_integers(Table& table, uint32_t head_dim) {
  for (size_t at = 0; at < table.values.size(); ++at) {
    const uint32_t i = at % head_dim;
    float& value = table.values[at];
    value = i >= head_dim / 2 ? table.values[at - head_dim / 2] : std::round(i == 0 ? 3 + value : 190 + 30 * value);
  }
}

struct QueryExpected {
  std::vector<Expected> p, ds, dq;
};

// Carries each step's error into the next, to first order. No relative error comes near 1%, which covers the rest.
QueryExpected expect_q(const formula::Attended& in, uint32_t row, uint32_t head, bool exact_sums) {
  constexpr double kHigherOrders = 1.01;
  constexpr double kUnderflow = 0x1p-126;
  const Geometry& g = in.geometry;
  const uint32_t seen = g.prefix + row + 1;
  const uint32_t kv_head = head / in.group();
  const formula::QueryGradients want = formula::query_back(in, row, head);
  const double of_dot = exact_sums ? 0 : gamma(tile_depth(g.head_dim));
  const double of_warp_sum = gamma(std::ceil(seen / 32.0) + 5);

  Values scores(seen);
  for (uint32_t j = 0; j < seen; ++j) scores[j] = g.scale * formula::dot(in.query(row, head), in.key(j, kv_head));
  const double peak = *std::ranges::max_element(scores);
  Values e(seen);
  Values e_error(seen);
  Values of_weight(seen);  // relative: the score's sum and scale, the shift, and expf's 2 ulp
  for (uint32_t j = 0; j < seen; ++j) {
    e[j] = formula::dot(in.gradient(row, head), in.value(j, kv_head));
    e_error[j] = of_dot * dot_of_sizes(in.gradient(row, head), in.value(j, kv_head));
    of_weight[j] = of_dot * g.scale * dot_of_sizes(in.query(row, head), in.key(j, kv_head)) +
                   kRound * (std::fabs(scores[j]) + peak - scores[j] + 4);
  }
  const double of_quotient = formula::dot(of_weight, want.p) + of_warp_sum + kRound;  // relative: dividing by the total
  const double mean = formula::dot(e, want.p);
  double mean_error = 0;
  for (uint32_t j = 0; j < seen; ++j) {
    mean_error += want.p[j] * (e_error[j] + std::fabs(e[j]) * (of_weight[j] + of_warp_sum + of_quotient));
  }

  QueryExpected out{std::vector<Expected>(in.keys()), std::vector<Expected>(in.keys()), {}};
  for (const double dq : want.dq) out.dq.push_back({dq});
  const double of_dq = gamma(tile_depth(seen));  // ds is never an integer, so this holds in the sums gate too
  for (uint32_t j = 0; j < seen; ++j) {
    const double p_error = kHigherOrders * want.p[j] * (of_weight[j] + of_quotient) + kUnderflow;
    const double ds_error =
        p_error * std::fabs(e[j] - mean) + kUnderflow +
        kHigherOrders * (want.p[j] * (e_error[j] + mean_error) + 2 * kRound * std::fabs(want.ds[j]));
    out.p[j] = {want.p[j], 0, p_error};
    out.ds[j] = {want.ds[j], 0, ds_error};
    const double term_error = g.scale * (ds_error + of_dq * (std::fabs(want.ds[j]) + ds_error));
    const View key = in.key(j, kv_head);
    for (uint32_t i = 0; i < g.head_dim; ++i) out.dq[i].extra += term_error * std::fabs(key[i]);
  }
  return out;
}

Values sizes_of(const Table& table) {
  Values sizes = formula::widen(table.values);
  for (double& value : sizes) value = std::fabs(value);
  return sizes;
}

}  // namespace

void check_q(Trial& trial, const Kernels& kernels) {
  // Where a prompt is cut, the rows ahead of the cut join the prefix.
  const Geometry g = geometry_of(trial, trial.shape().n, trial.shape().k + trial.first_row());
  const uint32_t width = g.heads * g.head_dim;
  const uint32_t keys = g.prefix + g.rows;
  const auto cached = [&](const char* name, uint32_t first, uint32_t count) {
    Table table = in_bf16(trial, trial.random(name, count, g.kv_heads * g.head_dim, -2, 2, first));
    if (trial.exact_sums()) make_integers(table, g.head_dim);
    return table;
  };
  const Table prefix_keys = cached("keys", 0, g.prefix);
  const Table prefix_values = cached("values", 0, g.prefix);
  const Table own_keys = cached("keys", g.prefix, g.rows);
  Table queries = in_bf16(trial, trial.rows("queries", width, -2, 2));
  Table d_o = trial.rows("do", width, -1, 1);
  if (trial.exact_sums()) {
    make_weights(queries, g.head_dim);
    make_weights(d_o, g.head_dim);
    std::vector<float> terms(g.head_dim);
    for (uint32_t i = 0; i < g.head_dim; ++i) terms[i] = queries[0][i] * own_keys[0][i];
    trial.replay(terms, {.ops = 1});
  }
  Table qkv = join({queries, own_keys, cached("values", g.prefix, g.rows)});
  trial.plant(qkv);

  const Tensor p = trial.output(g.heads * g.rows, keys);
  const Tensor ds = trial.output(g.heads * g.rows, keys);
  const Tensor dq = trial.output(g.rows, width);
  const QueryBack op{g,
                     bf16_input(trial, qkv),
                     bf16_input(trial, prefix_keys),
                     bf16_input(trial, prefix_values),
                     f32_input(trial, d_o),
                     p.as<float>(),
                     ds.as<float>(),
                     dq.as<float>()};
  trial.run([&] { kernels.q(queue(trial), op); });

  const Values wide[] = {formula::widen(qkv.values), formula::widen(prefix_keys.values),
                         formula::widen(prefix_values.values), formula::widen(d_o.values)};
  const formula::Attended in{g, wide[0], wide[1], wide[2], wide[3]};
  const auto expect = [&](uint32_t row, uint32_t head) { return expect_q(in, row, head, trial.exact_sums()); };
  const double cost = 3.0 * g.head_dim;
  trial.check(p, {.name = "p", .cost = cost, .per_row = false},
              row_by_row([&](uint32_t index) { return expect(index % g.rows, index / g.rows).p; }));
  trial.check(ds, {.name = "ds", .cost = cost, .per_row = false},
              row_by_row([&](uint32_t index) { return expect(index % g.rows, index / g.rows).ds; }));
  trial.check(dq, {.name = "dq", .precision = {.ops = 1}, .cost = 3.0 * keys},
              head_by_head(g.heads, g.head_dim, [&](uint32_t row, uint32_t head) { return expect(row, head).dq; }));
}

void check_kv(Trial& trial, const Kernels& kernels) {
  const Geometry g = geometry_of(trial, trial.shape().n, trial.shape().k);
  const uint32_t group = g.heads / g.kv_heads;
  const uint32_t kv_width = g.kv_heads * g.head_dim;
  Table queries = in_bf16(trial, trial.rows("queries", g.heads * g.head_dim, -2, 2));
  Table d_o = trial.rows("do", queries.width, -1, 1);
  // Not zero where masked, so that a masked term would show.
  Table p = trial.random("p", g.heads * g.rows, g.prefix + g.rows, 0, 1);
  Table ds = trial.random("ds", p.rows, p.width, -1, 1);
  const Precision precision{.depth = tile_depth(g.rows, group), .ops = 1};
  trial.plant(queries);
  trial.plant(d_o);
  if (trial.exact_sums()) {  // each term is near 2^19, and each row's all but cancel the last row's
    p = ds = Table(p.rows, p.width, 2047);
    std::vector<float> terms;
    for (uint32_t row = 0; row < g.rows; ++row) std::ranges::fill(queries[row], row % 2 == 0 ? 255.0F : -254.0F);
    for (uint32_t i = 0; i < group * g.rows; ++i) terms.push_back(2047 * queries[i % g.rows][0]);
    d_o = queries;
    trial.replay(terms, precision);
  }
  const Table qkv = join({queries, in_bf16(trial, trial.rows("keys and values", 2 * kv_width, -2, 2))});

  const Tensor dk = trial.output(g.rows, kv_width);
  const Tensor dv = trial.output(g.rows, kv_width);
  const KeyValueBack op{g,
                        bf16_input(trial, qkv),
                        f32_input(trial, d_o),
                        f32_input(trial, p),
                        f32_input(trial, ds),
                        dk.as<float>(),
                        dv.as<float>()};
  trial.run([&] { kernels.kv(queue(trial), op); });

  using Operands = std::array<Values, 4>;
  const Operands values{formula::widen(qkv.values), formula::widen(d_o.values), formula::widen(p.values),
                        formula::widen(ds.values)};
  const Operands sizes{sizes_of(qkv), sizes_of(d_o), sizes_of(p), sizes_of(ds)};
  const auto check = [&](const Tensor& got, const char* name, Values formula::KeyValueGradients::*gradient) {
    trial.check(got, {.name = name, .precision = precision, .cost = 2.0 * group * g.rows},
                head_by_head(g.kv_heads, g.head_dim, [&](uint32_t row, uint32_t kv_head) {
                  const auto sum = [&](const Operands& of) {
                    return formula::key_value_back({g, of[0], {}, {}, of[1]}, of[2], of[3], row, kv_head).*gradient;
                  };
                  const Values want = sum(values);
                  const Values mag = sum(sizes);
                  std::vector<Expected> expected(g.head_dim);
                  for (uint32_t i = 0; i < g.head_dim; ++i) expected[i] = {want[i], mag[i]};
                  return expected;
                }));
  };
  check(dk, "dk", &formula::KeyValueGradients::dk);
  check(dv, "dv", &formula::KeyValueGradients::dv);
}

}  // namespace tf::sdk::attention_backward
