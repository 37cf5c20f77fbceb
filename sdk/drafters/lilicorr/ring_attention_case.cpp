#include "sdk/contract/op.h"
#include "sdk/drafters/lilicorr/lane_cases.h"
#include "sdk/drafters/lilicorr/ring_attention.h"
#include "sdk/ops/attention/cases.h"
#include "sdk/ops/attention/formula.h"

namespace tf::sdk::contract {
namespace {

constexpr uint32_t kBlockRows = 8;
constexpr uint32_t kNoSinks = 100;

// A lane's keys and then values, [positions, 2 * kv width], from the oldest that its first row sees.
struct Seen {
  uint32_t oldest;
  Table rows;
};

Seen make_seen(Trial& trial, const Window& window, uint32_t kv_width, const Precision& precision) {
  const uint32_t reach = trial.shape().k;
  const uint32_t oldest = window.position + 1 - std::min(window.position + 1, reach);
  Table rows =
      trial.random("ring" + std::to_string(window.stream), window.position + kBlockRows - oldest, 2 * kv_width, -1, 1);
  trial.round(rows, Type::kBF16);
  if (trial.exact_sums()) {
    std::ranges::fill(rows.values, 0.0F);
    make_columns_cancel(trial, rows, {rows.rows - reach, rows.rows}, kv_width, precision, 255);
  }
  return {oldest, std::move(rows)};
}

// A weight's exponent is off by its score's sum and 4 roundings each of the score and of its distance from the top.
// Then comes an exponential and a product each time that the top may move. The total has the same errors, and CUDA
// rounds weights to bf16.
double weight_error(const Trial& trial, formula::View query, double sink) {
  if (trial.exact_sums()) return 0;
  const double keys = trial.shape().k + kBlockRows;
  const double sum =
      trial.on_cuda() ? tensor_core_depth(static_cast<double>(query.size())) : static_cast<double>(query.size());
  const double size = score_size(query) + std::fmax(sink, 0);
  const double exponent = gamma(sum + 4 + 2 * 4) * size + gamma(5 * (trial.on_cuda() ? keys / kPageTokens + 3 : keys));
  return std::exp(2 * exponent) * (1 + (trial.on_cuda() ? unit(Type::kBF16) : 0)) - 1;
}

// n: heads * head_dim; k: the window; variant: the KV heads, + kNoSinks.
void ring_attention(Trial& trial, uint32_t dim) {
  const Shape& shape = trial.shape();
  const uint32_t heads = shape.n / dim;
  const uint32_t kv_heads = shape.variant % kNoSinks;
  const uint32_t kv_width = kv_heads * dim;
  const uint32_t ring_rows = shape.k + kMaxWindowRows;
  const bool has_sinks = shape.variant < kNoSinks && !trial.exact_sums();
  const Table sinks = has_sinks ? trial.random("sinks", 1, heads, 0, 9) : Table(1, heads, -INFINITY);
  Table q = rows_of_lanes(trial, "queries", kBlockRows, shape.n, trial.exact_sums() ? 0 : 9, true);
  // The values' chain and the weights' own; on CUDA a warp takes a quarter of the keys, and four are merged.
  const double keys = shape.k + kBlockRows;
  const Precision precision = trial.on_cuda()
                                  ? Precision{Type::kBF16, tensor_core_depth(keys / 4 + 16) + keys / 4 + 16 + 2 * 5, 2}
                                  : Precision{Type::kF32, 2 * (keys + 1), 1};

  std::vector<Window> runs = windows_of_lanes(trial, kBlockRows);
  std::vector<Seen> seen;
  Table ring(lane_count(runs) * ring_rows, 2 * kv_width, NAN);
  for (Window& window : runs) {
    // Later streams have not yet filled the window.
    window.position = 1 + 7 * shape.k / 2 / (trial.exact_sums() ? 1 : 1 + 3 * window.stream);
    const Seen& own = seen.emplace_back(make_seen(trial, window, kv_width, precision));
    for (uint32_t i = 0; i < own.rows.rows; ++i)
      std::ranges::copy(own.rows[i], ring[window.lane * ring_rows + (own.oldest + i) % ring_rows].begin());
  }

  const Tensor cache = trial.input(ring, Layout::kBf16);
  const Tensor queries = trial.input(q, Layout::kColumns);
  const Tensor output = trial.output(q.rows, q.width, Layout::kOperand);
  run_op(trial, pass_of(trial, Role::kDecode, batch_of(runs)),
         RingAttend{.queries = as_rows(queries),
                    .ring = {{cache.as<uint16_t>(), ring_rows, ring.width}, kv_heads, dim},
                    .window = shape.k,
                    .sinks = has_sinks ? trial.input(sinks.values) : nullptr,
                    .output = as_operand(output)});
  if (trial.on_cuda()) trial.round(q, Type::kBF16);

  check_lanes(trial, output, {.precision = precision}, [&](uint32_t row) {
    const Seen& own = seen[row / kBlockRows];
    const uint32_t through = runs[row / kBlockRows].position + row % kBlockRows + 1;
    const cpu::Range rows{through - std::min(through, shape.k) - own.oldest, own.rows.rows};
    std::vector<Expected> expected;
    for (size_t head = 0; head < heads; ++head) {
      const size_t column = head / (heads / kv_heads) * dim;
      const formula::Values query = part_of(q, {row, row + 1}, head * dim, dim);
      const formula::Values head_keys = part_of(own.rows, rows, column, dim);
      expect_weighed(
          expected, part_of(own.rows, rows, kv_width + column, dim), weight_error(trial, query, sinks[0][head]),
          [&](formula::View values) { return formula::attention(query, head_keys, values, sinks[0][head]); });
    }
    return expected;
  });
}

}  // namespace

void add_ring_attention_cases(Cases& cases) {
  for (const uint32_t dim : {64U, 128U}) {
    cases.add(
        {.name = "ring_attention." + std::to_string(dim),
         .body = [dim](Trial& trial) { ring_attention(trial, dim); },
         .kernels = {"attend_ring<" + std::to_string(dim) + "*>"},
         .served = {{32, 4 * dim, 60, 2}, {1, 4 * dim, 1024, 1}, {1, dim, 8192, 1 + kNoSinks}, {1, 34 * dim, 124, 2}},
         .small = {{3, 3 * dim, 60, 1}, {1, 34 * dim, 8, 2}, {1, dim, 1024, 1 + kNoSinks}},
         .accum = Type::kF32,
         .invariance = Invariance::kRound,
         .ops = {RingAttend::kName}});
  }
}

}  // namespace tf::sdk::contract
