// Registers the seven cases, and holds the bodies of the elementwise ones.
#include "sdk/ops/attention_backward/cases.h"

#include <algorithm>
#include <limits>

#include "sdk/contract/norms.h"
#include "sdk/contract/op.h"
#include "sdk/ops/attention_backward/case_bodies.h"
#include "sdk/ops/attention_backward/formula.h"

namespace tf::sdk::attention_backward {

using namespace contract;

Geometry geometry_of(const Trial& trial, uint32_t head_dim, uint32_t prefix) {
  const float scale = 1 / std::sqrt(static_cast<float>(head_dim));
  const uint32_t rows = trial.shape().rows;
  const Geometry variants[] = {{rows, 4, 2, head_dim, head_dim / 8, prefix, 40, scale, kNormEpsilon},
                               {rows, 16, 2, head_dim, head_dim / 8, prefix, 0, scale, kNormEpsilon},
                               {rows, 3, 3, head_dim, head_dim / 2, prefix, 250000, scale, kNormEpsilon},
                               {rows, 5, 1, head_dim, 0, prefix, 0, 32 * scale, kNormEpsilon}};
  Geometry geometry = variants[trial.shape().variant];
  geometry.first_position += trial.first_row();
  return geometry;
}

Reference head_by_head(uint32_t heads, uint32_t head_dim,
                       const std::function<std::vector<Expected>(uint32_t, uint32_t)>& formula) {
  const Reference of_head = row_by_row([=](uint32_t index) { return formula(index / heads, index % heads); });
  return [=](uint32_t row, uint32_t column) { return of_head(row * heads + column / head_dim, column % head_dim); };
}

Table in_bf16(const Trial& trial, Table table) {
  trial.round(table, Type::kBF16);
  return table;
}

const float* f32_input(Trial& trial, const Table& table) {
  return table.values.empty() ? nullptr : trial.input(table).as<float>();
}

const uint16_t* bf16_input(Trial& trial, const Table& table) {
  return table.values.empty() ? nullptr : trial.input(table, Layout::kBf16).as<uint16_t>();
}

namespace {

// n is the head's width.
void check_gate_back(Trial& trial, const Kernels& kernels) {
  const Geometry g = geometry_of(trial, trial.shape().n);
  const uint32_t width = g.heads * g.head_dim;
  Table projected = in_bf16(trial, trial.rows("q", 2 * width, -20, 20));
  const Table y = in_bf16(trial, trial.rows("y", width, -2, 2));
  Table dy = trial.rows("dy", width, -1, 1);
  const Table before = trial.rows("before", 2 * width, -1, 1);
  trial.plant(projected);
  trial.plant(dy);

  const Tensor d_o = trial.output(g.rows, width);
  const Tensor d_projected = trial.state(before);
  const GateBack op{g,
                    bf16_input(trial, projected),
                    bf16_input(trial, y),
                    f32_input(trial, dy),
                    d_o.as<float>(),
                    d_projected.as<float>()};
  trial.run([&] { kernels.gate_back(queue(trial), op); });

  const auto step = [&](uint32_t row, uint32_t head, uint32_t i) {
    const uint32_t at = head * g.head_dim + i;
    return formula::gate_back(projected[row][(2 * head + 1) * g.head_dim + i], y[row][at], dy[row][at]);
  };
  const Precision precision{.ops = 4 + 1 + 1 + 2};  // expf's 2 ulp, a sum, a quotient and two products
  trial.check(d_o, {.name = "do", .precision = precision}, [&](uint32_t row, uint32_t column) {
    return Expected{step(row, column / g.head_dim, column % g.head_dim).d_o};
  });
  trial.check(d_projected, {.name = "dz", .precision = precision}, [&](uint32_t row, uint32_t column) {
    const uint32_t slot = column / g.head_dim;
    return Expected{slot % 2 == 1 ? step(row, slot / 2, column % g.head_dim).dz : before[row][column]};
  });
}

// k is the count of parts. Variant 1 accumulates; variant 0 must not read the total, which it is given as NaN.
void check_sum_parts(Trial& trial, const Kernels& kernels) {
  const Shape shape = trial.shape();
  const bool accumulate = shape.variant == 1;
  const size_t size = size_t{shape.rows} * shape.n;
  Table parts = trial.random("parts", shape.k * shape.rows, shape.n, -1, 1);
  Table before = trial.rows("total", shape.n + 5, -1, 1);
  const Precision precision{.depth = static_cast<double>(shape.k)};
  trial.plant(parts);
  if (trial.exact_sums()) {
    std::vector<float> terms(shape.k, 131073);
    std::fill(terms.begin() + shape.k / 2, terms.end(), -131070);
    for (size_t at = 0; at < parts.values.size(); ++at) parts.values[at] = terms[at / size];
    trial.replay(terms, precision);
  }
  for (uint32_t row = 0; row < shape.rows && !accumulate; ++row) {
    std::ranges::fill(before[row].first(shape.n), std::numeric_limits<float>::quiet_NaN());
  }

  const Tensor total = trial.state(before);
  const SumParts op{f32_input(trial, parts), total.as<float>(), shape.k, shape.rows, shape.n, before.width, accumulate};
  trial.run([&] { kernels.sum_parts(queue(trial), op); });

  const formula::Values wide = formula::widen(parts.values);
  const Table got = trial.read(total);
  trial.check(got, {.name = "total", .precision = precision}, [&](uint32_t row, uint32_t column) {
    if (column >= shape.n) return Expected{before[row][column]};
    const double start = accumulate ? before[row][column] : 0;
    Expected expected{formula::sum_parts(wide, size, row * shape.n + column, start), std::fabs(start)};
    for (uint32_t part = 0; part < shape.k; ++part) expected.mag += std::fabs(parts[part * shape.rows + row][column]);
    return expected;
  });
  trial.check(got, {.name = "total in order", .precision = {.out = Type::kExact}}, [&](uint32_t row, uint32_t column) {
    if (column >= shape.n) return Expected{before[row][column]};
    float sum = 0;
    for (uint32_t part = 0; part < shape.k; ++part) sum += parts[part * shape.rows + row][column];
    return Expected{accumulate ? before[row][column] + sum : sum};
  });
}

void check_axpy(Trial& trial, const Kernels& kernels) {
  Table x = trial.rows("x", trial.shape().n, -1, 1);
  const Table before = trial.rows("y", trial.shape().n, -4, 4);
  trial.plant(x);
  const Tensor y = trial.state(before);
  const Axpy op{f32_input(trial, x), y.as<float>(), x.values.size()};
  trial.run([&] { kernels.axpy(queue(trial), op); });
  trial.check(y, {.name = "y"}, [&](uint32_t row, uint32_t column) {
    return Expected{formula::axpy(x[row][column], before[row][column])};
  });
}

}  // namespace

void add_cases(Cases& cases, const Kernels& kernels) {
  const auto name = [&](const char* step) { return std::string(kernels.prefix) + "_" + step; };
  const auto add = [&](const char* step, void (*check)(Trial&, const Kernels&), Case entry) {
    entry.name = name(step);
    entry.kernels = {entry.name};
    entry.body = [=](Trial& trial) { check(trial, kernels); };
    cases.add(Where::kCuda, entry);
  };
  const Tile head_dims{64, 32, 32};

  Case of_heads{.served = {{64, 0, 64}, {300, 0, 256, kWideGroup}, {2048, 0, 32, kUngrouped}, {7, 0, 160, kOneGroup}},
                .small = {{6, 0, 64}, {4, 0, 256, kUngrouped}, {2, 0, 96, kOneGroup}},
                .tiles = {.k = head_dims},
                .accum = Type::kF32,
                .invariance = Invariance::kCut};
  add("prep_back", check_prep_back, of_heads);
  of_heads.margin = norm_margin();
  add("prep", check_prep, of_heads);
  cases.add(Where::kCpu, {.name = name("prep without its first rounding"),
                          .body = check_prep_without_first_rounding,
                          .served = {{8, 0, 64, kUngrouped}},
                          .small = {{8, 0, 64, kUngrouped}},
                          .accum = Type::kF32,
                          .planted = Gate::kShapes});

  // The first shape's prefix and rows each leave room for the other's largest.
  Case of_scores{.served = {{70, 32, 40},
                            {130, 256, 64, kWideGroup},
                            {2008, 32, 40},
                            {70, 224, 1978, kUngrouped},
                            {97, 96, 0, kOneGroup}},
                 .small = {{35, 64, 31}, {3, 96, 66, kUngrouped}, {9, 32, 0, kOneGroup}},
                 .tiles = {.rows = {32}, .n = head_dims, .k = {64, 1, 0}},
                 .accum = Type::kF32};
  add("kv", check_kv, of_scores);
  of_scores.invariance = Invariance::kCut;
  add("q", check_q, of_scores);

  add("gate_back", check_gate_back,
      {.served = {{64, 64}, {300, 256, 0, kWideGroup}, {2048, 32, 0, kUngrouped}},
       .small = {{6, 64}, {3, 96, 0, kOneGroup}},
       .tiles = {.n = head_dims},
       .invariance = Invariance::kCut});
  add("sum_parts", check_sum_parts,
      {.served = {{33, 300, 4, 1}, {256, 2048, 16}, {1, 2048, 1, 1}},
       .small = {{5, 131, 4, 1}, {2, 7, 1}},
       .tiles = {.n = {128}},
       .accum = Type::kF32});
  add("axpy", check_axpy, {.served = {{1, 2048}, {64, 2048}}, .small = {{1, 131}}, .tiles = {.n = {128}}});
}

}  // namespace tf::sdk::attention_backward
