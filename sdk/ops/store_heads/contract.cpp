#include <algorithm>
#include <numeric>

#include "sdk/contract/cuda.h"
#include "sdk/contract/norms.h"
#include "sdk/engine/limits.h"
#include "sdk/ops/store_heads/formula.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/store_heads/cuda.h"
#endif

namespace tf::sdk::contract {

#ifdef TF_WITH_CUDA
namespace {

constexpr float kUntouched = 7;
constexpr uint32_t kRingRows = 72;
// A thread's 4 squares and a butterfly; the mean, rsqrtf's 2 ulp and two products.
constexpr Precision kNorm{Type::kF32, 4 + 5, 1 + 4 + 2};

// Every shape: n is heads * head_dim; k the first row's position + 1; variant the KV heads.
std::vector<Window> placed_windows(const Trial& trial) {
  std::vector<Window> runs = windows(trial, trial.in_prompt() ? kOnePrompt : 8);
  for (Window& window : runs) window.position = (trial.shape().k - 1) / (1 + window.stream) + window.earlier;
  return runs;
}

// The norm's errors are relative to the two values that are turned together, as are a sine's 2 ulp, its angle's 2
// roundings, a product and a sum.
std::vector<Expected> placed(std::span<const float> x, const Table& gain, const Table& frequencies, uint32_t position) {
  const formula::Values turned = formula::placed_heads(formula::widen(x), formula::widen(gain[0]), kNormEpsilon,
                                                       formula::widen(frequencies[0]), position);
  const size_t half = frequencies.width;
  std::vector<Expected> expected(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    const double size = std::sqrt(2) * std::hypot(turned[i], turned[i / half % 2 == 0 ? i + half : i - half]);
    expected[i] = {turned[i], size / 2, gamma(kNorm.ops + 4 + 2 + 2) * size};
  }
  return expected;
}

void into_ring(Trial& trial, uint32_t dim) {
  const Shape& shape = trial.shape();
  const std::vector<Window> runs = placed_windows(trial);
  const auto position = [&](uint32_t row) {
    return window_of(runs, row).position + row - window_of(runs, row).first_row;
  };
  Table q = trial.rows("q", shape.n, -4, 4);
  Table k = trial.rows("k", shape.variant * dim, -4, 4);
  const Table v = trial.rows("v", k.width, -4, 4);
  const Table query_gain = trial.random("query gain", 1, dim, -2, 2);
  const Table key_gain = trial.random("key gain", 1, dim, -2, 2);
  const Table frequencies = trial.random("frequencies", 1, dim / 2, 0, 1);
  for (Table* table : {&q, &k}) {
    trial.plant(*table);
    if (trial.exact_sums()) make_squares_exact(trial, *table, dim, kNorm);
  }

  const Tensor queries = trial.state(q, Layout::kOpenRows);
  const Tensor ring = trial.state({lane_count(runs) * kRingRows, 2 * k.width, kUntouched}, Layout::kBf16);
  run_op(trial, pass_of(trial, cuda::Role::kDecode, batch_of(runs)),
         cuda::StoreHeads{as_rows(queries),
                          as_rows(trial.input(k, Layout::kOpenRows)),
                          as_rows(trial.input(v, Layout::kOpenRows)),
                          dim,
                          trial.input(query_gain.values),
                          trial.input(key_gain.values),
                          kNormEpsilon,
                          trial.input(frequencies.values),
                          {ring.as<uint16_t>(), kRingRows, shape.variant, dim}});

  trial.check(queries, {.name = "queries", .precision = {Type::kF32, kNorm.depth}},
              row_by_row([&](uint32_t row) { return placed(q[row], query_gain, frequencies, position(row)); }));
  std::vector<uint32_t> last_writer(ring.rows, UINT32_MAX);
  for (uint32_t row = 0; row < shape.rows; ++row)
    last_writer[window_of(runs, row).lane * kRingRows + position(row) % kRingRows] = row;
  trial.check(ring, {.name = "ring", .precision = {Type::kBF16, kNorm.depth}, .per_row = false},
              row_by_row([&](uint32_t slot) {
                const uint32_t row = last_writer[slot];
                if (row == UINT32_MAX) return std::vector<Expected>(ring.width, {kUntouched});
                std::vector<Expected> expected = placed(k[row], key_gain, frequencies, position(row));
                for (const float value : v[row]) expected.push_back({value});
                return expected;
              }));
}

void into_pages(Trial& trial, uint32_t dim) {
  const Shape& shape = trial.shape();
  const std::vector<Window> runs = placed_windows(trial);
  Table k = trial.rows("k", shape.variant * dim, -4, 4);
  const Table v = trial.rows("v", k.width, -4, 4);
  trial.plant(k);
  const uint32_t lane_pages = (shape.k + shape.rows) / kPageTokens + 1;
  std::vector<uint32_t> table(size_t{lane_count(runs)} * lane_pages);
  std::iota(table.rbegin(), table.rend(), 0);
  Table wanted(table.size() * shape.variant * 2 * kPageTokens, dim, kUntouched);

  const Tensor pool = trial.state(wanted, Layout::kBf16);
  run_op(trial, pass_of(trial, cuda::Role::kDecode, batch_of(runs)),
         cuda::StoreHeads{.keys = as_rows(trial.input(k, Layout::kOpenRows)),
                          .values = as_rows(trial.input(v, Layout::kOpenRows)),
                          .head_dim = dim,
                          .pages = {pool.as<uint16_t>(), trial.input(table), lane_pages, shape.variant, dim}});

  for (const Window& window : runs) {
    for (uint32_t i = window.position == 0 ? 1 : 0; i < window.rows; ++i) {
      const uint32_t slot = window.position + i - 1;
      const size_t page = table[window.lane * lane_pages + slot / kPageTokens];
      for (size_t head = 0; head < shape.variant; ++head) {
        const size_t keys = (page * shape.variant + head) * 2 * kPageTokens + slot % kPageTokens;
        std::copy_n(&k[window.first_row + i][head * dim], dim, wanted[keys].begin());
        std::copy_n(&v[window.first_row + i][head * dim], dim, wanted[keys + kPageTokens].begin());
      }
    }
  }
  trial.check(pool, {.name = "pages", .precision = {Type::kExact}, .per_row = false},
              [&](uint32_t row, uint32_t column) { return Expected{round_to(Type::kBF16, wanted[row][column])}; });
}

}  // namespace
#endif

// The CPU target needs no such kernel.
void add_store_heads_cases([[maybe_unused]] Cases& cases) {
#ifdef TF_WITH_CUDA
  for (const uint32_t dim : {64U, 128U}) {
    cases.add(Where::kCuda, {.name = "store_heads.ring." + std::to_string(dim),
                             .body = [dim](Trial& trial) { into_ring(trial, dim); },
                             .kernels = {"store_heads"},
                             .served = {{128, 32 * dim, 70, 2}, {8, 32 * dim, 1048569, 8}, {300, dim, 1, 2}},
                             .small = {{10, 3 * dim, 70, 1}, {130, dim, 262000, 1}},
                             .accum = Type::kF32,
                             .invariance = Invariance::kRound});
    cases.add(Where::kCuda, {.name = "store_heads.pages." + std::to_string(dim),
                             .body = [dim](Trial& trial) { into_pages(trial, dim); },
                             .kernels = {"store_heads"},
                             .served = {{128, 0, 62, 2}, {2048, 0, 1, 2}, {1, 0, 1, 8}},
                             .small = {{10, 0, 62, 1}, {3, 0, 1, 3}}});
  }
#endif
}

}  // namespace tf::sdk::contract
