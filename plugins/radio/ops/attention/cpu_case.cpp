#include <algorithm>

#include "plugins/radio/ops/attention/cpu.h"
#include "plugins/radio/ops/attention/formula.h"
#include "sdk/ops/attention/cases.h"

namespace tf::radio::cpu {
namespace {

using namespace sdk::contract;
using sdk::formula::widen;

// rows: the queries; n: a head's width; k: the keys.
void attention_case(Trial& trial) {
  const Shape shape = trial.shape();
  const float size = trial.exact_sums() ? 0 : 6;
  Table queries = trial.rows("queries", shape.n, -size, size);
  const Table keys = trial.random("keys", shape.k, shape.n, -1, 1);
  Table values = trial.random("values", shape.k, shape.n, -1, 1);
  // The values' chain and the weights' own, each rescaled once for a block of 64 keys, and a division.
  const double blocks = std::ceil(shape.k / 64.0);
  const Precision precision{.depth = 2 * (shape.k + blocks), .ops = 1};
  trial.plant(queries);
  if (trial.exact_sums()) make_columns_cancel(trial, values, {0, shape.k}, 0, precision, 65535);

  const Tensor q = trial.input(queries);
  const Tensor k = trial.input(keys);
  const Tensor v = trial.input(values);
  const Tensor out = trial.output(shape.rows, shape.n);
  trial.run([&] { attention(q.cpu(), k.cpu(), v.cpu(), out.cpu()); });

  trial.check(out, {.precision = precision, .cost = 2.0 * shape.k}, row_by_row([&](uint32_t row) {
                const auto weights =
                    formula::attention_weights(queries[row], shape.k, [&](size_t j) { return keys[j]; });
                // A score's sum, its distance from the top and its scale; an exponential of 1 ulp for each block at
                // most. The total has the same errors.
                const double exponent = gamma(shape.n + 8) * score_size(widen(queries[row])) + gamma(2 * (blocks + 1));
                std::vector<Expected> expected(shape.n);
                for (uint32_t i = 0; i < shape.n; ++i) {
                  for (uint32_t j = 0; j < shape.k; ++j) expected[i].add(weights[j] * values[j][i]);
                  if (!trial.exact_sums()) expected[i].extra = std::expm1(2 * exponent) * expected[i].mag;
                }
                return expected;
              }));
}

void add_cases(Cases& cases) {
  cases.add(Where::kCpu, {.name = "patch_attention",
                          .body = attention_case,
                          .served = {{48, 80, 1034}, {17, 72, 13322}, {48, 64, 11}, {1, 256, 65}},
                          .small = {{19, 10, 131}},
                          .tiles = {.rows = {kAttentionQueries}, .k = {64}},
                          .accum = Type::kF32,
                          .invariance = Invariance::kRound});
}

const Register kCases(add_cases);

}  // namespace
}  // namespace tf::radio::cpu
