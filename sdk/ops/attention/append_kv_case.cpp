#include <algorithm>
#include <utility>

#include "sdk/contract/norms.h"
#include "sdk/contract/op.h"
#include "sdk/contract/pages.h"
#include "sdk/ops/attention/append_kv.h"
#include "sdk/ops/attention/formula.h"

namespace tf::sdk::contract {
namespace {

constexpr float kUntouched = 7;
constexpr uint32_t kRingRows = 72;
constexpr uint32_t kNoTurning = 100;

struct Options {
  uint32_t dim = 0;
  uint32_t rotary_dim = dim;
  bool interleaved = false;
  bool biases = false;
  bool gated = false;
  bool norms = false;
  bool ring = false;
};

// n: the queries' width, 0 for none; k: the first row's position + 1; variant: the KV heads, + kNoTurning for no RoPE.
class Append {
 public:
  Append(Trial& trial, const Options& options)
      : trial_(trial),
        options_(options),
        kv_heads_(trial.shape().variant % kNoTurning),
        runs_(windows(trial, trial.in_prompt() ? kRaggedPrompts : 8)) {
    for (Window& window : runs_) window.position = (trial.shape().k - 1) / (1 + window.stream) + window.earlier;
    for (uint32_t i = 0; trial.shape().variant < kNoTurning && i < options.rotary_dim / 2; ++i) {
      frequencies_.push_back(std::pow(1e4F, -2.0F * i / options.rotary_dim));
    }
  }

  void run() {
    const uint32_t dim = options_.dim;
    const Projection q = make("q", trial_.shape().n, options_.norms);
    const Projection k = make("k", kv_heads_ * dim, options_.norms);
    const Projection v = make("v", kv_heads_ * dim, false);
    const Pages pages(trial_, runs_, kv_heads_, dim, false);
    const Table ring(lane_count(runs_) * kRingRows, 2 * k.x.width, kUntouched);
    const Tensor memory = trial_.state(options_.ring ? ring : pages.pool(kUntouched), Layout::kBf16);
    const Tensor queries = q.x.width != 0 ? trial_.state(q.x, Layout::kColumns) : Tensor{};
    const auto given = [&](const std::vector<float>& values) {
      return values.empty() ? nullptr : trial_.input(values);
    };
    const AppendKv op{
        .queries = as_rows(queries),
        .keys = as_rows(trial_.input(k.x, Layout::kColumns)),
        .values = as_rows(trial_.input(v.x, Layout::kColumns)),
        .gated = options_.gated,
        .query_bias = given(q.bias),
        .key_bias = given(k.bias),
        .value_bias = given(v.bias),
        .query_gain = given(q.gain),
        .key_gain = given(k.gain),
        .epsilon = kNormEpsilon,
        .frequencies = given(frequencies_),
        .rotary_dim = options_.rotary_dim,
        .interleaved = options_.interleaved,
        .cache = options_.ring ? KvCache{} : pages.cache(trial_, memory),
        .ring = options_.ring ? KvRing{{memory.as<uint16_t>(), kRingRows, ring.width}, kv_heads_, dim} : KvRing{}};
    run_op(trial_, pass_of(trial_, Role::kDecode, batch_of(runs_)), op);

    if (op.queries) {
      trial_.check(queries, {.name = "queries", .precision = {Type::kF32, norm().depth}, .cost = 16},
                   row_by_row([&](uint32_t row) { return expect(q, row, op.query_stride()); }));
    }
    Table left = trial_.read(memory);
    const Table keys = take(left, pages, Pages::kKey);
    const Table values = take(left, pages, Pages::kValue);
    trial_.check(
        keys, {.name = "keys", .precision = {Type::kBF16, norm().depth}, .per_row = !options_.ring},
        row_by_row([&](uint32_t row) { return stays(row) ? expect(k, row, dim) : std::vector<Expected>(keys.width); }));
    trial_.check(
        values, {.name = "values", .precision = {Type::kExact}, .per_row = !options_.ring},
        [&](uint32_t row, uint32_t i) { return Expected{stays(row) ? round_to(Type::kBF16, v.at(row, i)) : 0}; });
    if (std::ranges::any_of(left.values, [](float value) { return value != kUntouched; })) {
      throw Failure("the cache was written outside the rows' own places");
    }
  }

 private:
  struct Projection {
    Table x;
    std::vector<float> bias{};  // each empty for none
    std::vector<float> gain{};

    // Rounded to fp32, as in the kernels.
    float at(uint32_t row, size_t i) const { return bias.empty() ? x[row][i] : x[row][i] + bias[i]; }
  };

  // On CUDA a thread's squares and a butterfly; the mean, rsqrtf's 2 ulp and two products.
  Precision norm() const {
    if (!trial_.on_cuda()) return norm_precision(options_.dim, false);
    return {Type::kF32, 2 * std::ceil(options_.dim / 64.0) + 5, 1 + 4 + 2};
  }

  Projection make(const std::string& name, uint32_t width, bool normed) {
    Projection made{trial_.rows(name, width, -4, 4)};
    if (width == 0) return made;
    trial_.plant(made.x);
    if (options_.biases && !trial_.exact_sums()) made.bias = trial_.random(name + " bias", 1, width, -2, 2).values;
    if (normed) made.gain = trial_.random(name + " gain", 1, options_.dim, -2, 2).values;
    if (normed && trial_.exact_sums()) make_squares_exact(trial_, made.x, options_.dim, norm());
    return made;
  }

  uint32_t position(uint32_t row) const {
    return window_of(runs_, row).position + row - window_of(runs_, row).first_row;
  }
  // A ring keeps only the last rows of a long run.
  bool stays(uint32_t row) const {
    return !options_.ring || row + kRingRows >= window_of(runs_, row).first_row + window_of(runs_, row).rows;
  }

  // Moves the rows' keys or values out of `memory`. Those that have no place are zeros.
  Table take(Table& memory, const Pages& pages, Pages::Side side) const {
    Table taken(trial_.shape().rows, kv_heads_ * options_.dim);
    for (uint32_t row = 0; row < taken.rows; ++row) {
      if (!stays(row)) continue;
      const Window& window = window_of(runs_, row);
      const uint32_t at = position(row);
      const size_t in_ring = (size_t{window.lane * kRingRows + at % kRingRows} * 2 + side) * taken.width;
      for (uint32_t i = 0; i < taken.width; ++i) {
        const size_t index = options_.ring ? in_ring + i : pages.index(window, at, side, i);
        taken[row][i] = std::exchange(memory.values[index], kUntouched);
      }
    }
    return taken;
  }

  // A turned value's errors are relative to both values of its pair: the norm's, a sine's 2 ulp, its angle's 2
  // roundings, a product and a sum.
  std::vector<Expected> expect(const Projection& projection, uint32_t row, uint32_t stride) const {
    const bool normed = !projection.gain.empty();
    const auto within = [&](double want, double size, double rounds) {
      return Expected{want, normed ? size / 2 : 0, gamma((normed ? norm().ops : 0) + rounds) * size};
    };
    std::vector<Expected> expected(projection.x.width);
    for (size_t i = 0; i < expected.size(); ++i) expected[i] = {projection.at(row, i)};
    for (size_t first = 0; first < expected.size(); first += stride) {
      formula::Values head(options_.dim);
      for (size_t i = 0; i < head.size(); ++i) head[i] = expected[first + i].want;
      if (normed) head = formula::rms_norm(head, formula::widen(projection.gain), kNormEpsilon);
      for (size_t i = 0; i < head.size(); ++i) expected[first + i] = within(head[i], std::fabs(head[i]), 0);
      const formula::Values turned =
          formula::rope(head, formula::widen(frequencies_), position(row), options_.interleaved);
      for (size_t i = 0; i < frequencies_.size(); ++i) {
        const auto [a, b] = formula::rope_pair(i, frequencies_.size(), options_.interleaved);
        const double size = std::fabs(head[a]) + std::fabs(head[b]);
        for (const size_t at : {a, b}) expected[first + at] = within(turned[at], size, 4 + 2 + 2);
      }
    }
    return expected;
  }

  Trial& trial_;
  const Options options_;
  const uint32_t kv_heads_;
  std::vector<Window> runs_;
  std::vector<float> frequencies_;
};

void add_case(Cases& cases, const std::string& name, const Options& options) {
  const uint32_t head = (options.gated ? 2 : 1) * options.dim;
  Case entry{.name = name + "." + std::to_string(options.dim),
             .body = [options](Trial& trial) { Append(trial, options).run(); },
             .kernels = {"append_kv<*>"},
             .served = {{256, 32 * head, 61, 2},
                        {1, 32 * head, 1, 2 + kNoTurning},
                        {2048, 32 * options.dim, 1000, 2 + kNoTurning},
                        {8, 32 * head, 1048569, 8},
                        {270, 40 * head, 1, 8},
                        {300, 0, 1, 2}},
             .small = {{10, 3 * head, 61, 3}, {2, head, 262143, 1}, {2, 2 * head, 1, 1 + kNoTurning}, {260, 0, 62, 1}},
             .accum = options.norms ? Type::kF64 : Type::kExact,
             .invariance = Invariance::kRound,
             .ops = {AppendKv::kName}};
  if (options.dim < 64) entry.served.push_back({kMaxPrefillRows, 4 * head, 1000, 2});
  cases.add(Where::kCpu, entry);
  if (options.norms) entry.accum = Type::kF32;
  cases.add(Where::kCuda, entry);
}

}  // namespace

void add_append_kv_cases(Cases& cases) {
  for (const uint32_t dim : {64U, 128U}) {
    add_case(cases, "append_kv", {.dim = dim});
    add_case(cases, "append_kv.ring", {.dim = dim, .norms = true, .ring = true});
  }
  add_case(cases, "append_kv.gated", {.dim = 256, .rotary_dim = 64, .biases = true, .gated = true, .norms = true});
  add_case(cases, "append_kv.interleaved", {.dim = 64, .rotary_dim = 40, .interleaved = true, .biases = true});
  add_case(cases, "append_kv.partial", {.dim = 22, .rotary_dim = 10});
}

}  // namespace tf::sdk::contract
