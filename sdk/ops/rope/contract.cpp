#include <algorithm>
#include <utility>

#include "sdk/contract/cuda.h"
#include "sdk/contract/pages.h"
#include "sdk/engine/limits.h"
#include "sdk/ops/rope/cpu.h"
#include "sdk/ops/rope/formula.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/rope/cuda.h"
#endif

namespace tf::sdk::contract {
namespace {

constexpr float kUntouched = 7;
constexpr uint32_t kNoTurning = 100;

// A sine or cosine is within 2 ulp, and 2 roundings for its angle's; then come a product and a sum.
Reference turned(const Table& x, const formula::Values& frequencies, const std::vector<uint32_t>& positions) {
  return row_by_row([&](uint32_t row) {
    const formula::Values values = formula::rope(formula::widen(x[row]), frequencies, positions[row]);
    const size_t half = frequencies.size();
    std::vector<Expected> expected(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const size_t partner = i / half % 2 == 0 ? i + half : i - half;
      expected[i] = {values[i], 0, gamma(4 + 2 + 2) * (std::fabs(x[row][i]) + std::fabs(x[row][partner]))};
    }
    return expected;
  });
}

// n: heads * head_dim; k: the first row's position + 1; variant: the KV heads, + kNoTurning for a model without rope.
void rope_append(Trial& trial, uint32_t dim) {
  const Shape& shape = trial.shape();
  const bool turns = shape.variant < kNoTurning;
  const uint32_t kv_heads = shape.variant % kNoTurning;
  std::vector<Window> runs = windows(trial, trial.in_prompt() ? kOnePrompt : 8);
  std::vector<uint32_t> positions;
  for (Window& window : runs) {
    window.position = (shape.k - 1) / (1 + window.stream) + window.earlier;
    for (uint32_t i = 0; i < window.rows; ++i) positions.push_back(window.position + i);
  }
  std::vector<float> frequencies(dim / 2);
  for (uint32_t i = 0; turns && i < dim / 2; ++i) frequencies[i] = std::pow(1e4F, -2.0F * i / dim);
  Table q = trial.rows("q", shape.n, -4, 4);
  Table k = trial.rows("k", kv_heads * dim, -4, 4);
  Table v = trial.rows("v", kv_heads * dim, -4, 4);
  for (Table* table : {&q, &k, &v}) trial.plant(*table);

  const Pages pages(trial, runs, kv_heads, dim, false);
  const Tensor pool = trial.state(pages.pool(kUntouched), Layout::kBf16);
  const Tensor queries = trial.state(q, Layout::kOpenRows);
  const Tensor keys = trial.on_cuda() ? trial.input(k, Layout::kOpenRows) : trial.state(k);
  const Tensor values = trial.input(v, Layout::kOpenRows);
  if (trial.on_cuda()) {
#ifdef TF_WITH_CUDA
    run_op(trial, pass_of(trial, cuda::Role::kDecode, batch_of(runs)),
           cuda::RopeAppend{as_rows(queries), as_rows(keys), as_rows(values),
                            turns ? trial.input(frequencies) : nullptr, pages.cuda_cache(trial, pool)});
#endif
  } else {
    trial.run([&] {
      for (uint32_t row = 0; row < shape.rows; ++row) {
        if (turns) cpu::rope(queries[row], frequencies, positions[row]);
        if (turns) cpu::rope(keys[row], frequencies, positions[row]);
        cpu::store_kv(pages.cpu_cache(pool), pages.pages_of(window_of(runs, row)), positions[row], keys[row].data(),
                      values[row].data());
      }
    });
  }

  Table cache = trial.read(pool);
  const auto take = [&](Pages::Side side) {
    Table taken(k.rows, k.width);
    for (uint32_t row = 0; row < k.rows; ++row) {
      const Window& window = window_of(runs, row);
      for (uint32_t i = 0; i < k.width; ++i) {
        taken[row][i] = std::exchange(cache.values[pages.index(window, positions[row], side, i)], kUntouched);
      }
    }
    return taken;
  };
  const formula::Values radians = formula::widen(frequencies);
  trial.check(queries, {.name = "queries", .cost = 16}, turned(q, radians, positions));
  trial.check(take(Pages::kKey), {.name = "keys", .precision = {Type::kBF16}}, turned(k, radians, positions));
  trial.check(take(Pages::kValue), {.name = "values", .precision = {Type::kExact}},
              [&](uint32_t row, uint32_t i) { return Expected{round_to(Type::kBF16, v[row][i])}; });
  if (std::ranges::any_of(cache.values, [](float value) { return value != kUntouched; })) {
    throw Failure("the cache was written outside the rows' own places");
  }
}

}  // namespace

void add_rope_cases(Cases& cases) {
  for (const uint32_t dim : {64U, 128U}) {
    cases.add({.name = "rope_append." + std::to_string(dim),
               .body = [dim](Trial& trial) { rope_append(trial, dim); },
               .kernels = {"rope_append"},
               .served = {{128, 32 * dim, 61, 2},
                          {1, 32 * dim, 1, 2 + kNoTurning},
                          {2048, 32 * dim, 1000, 2 + kNoTurning},
                          {8, 32 * dim, 1048569, 2},
                          {130, 40 * dim, 1, 8}},
               .small = {{10, 3 * dim, 61, 3}, {2, dim, 262143, 1}, {2, 2 * dim, 1, 1 + kNoTurning}},
               .invariance = Invariance::kRound});
  }
}

}  // namespace tf::sdk::contract
