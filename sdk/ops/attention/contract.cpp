#include <algorithm>
#include <utility>

#include "sdk/contract/cuda.h"
#include "sdk/contract/pages.h"
#include "sdk/contract/rig.h"
#include "sdk/contract/sums.h"
#include "sdk/engine/limits.h"
#include "sdk/ops/attention/cpu.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/attention/cuda.h"
#endif

namespace tf::sdk::contract {
namespace {

constexpr uint32_t kStreamRows = 8;

// n: heads * head_dim; k: the keys that the first row sees; variant: the KV heads.
class Attention {
 public:
  Attention(Trial& trial, uint32_t head_dim, bool prompt, bool flips_rounding)
      : trial_(trial),
        dim_(head_dim),
        prompt_(prompt),
        rounds_queries_(trial.on_cuda() != flips_rounding),
        kv_heads_(trial.shape().variant),
        group_(trial.shape().n / head_dim / kv_heads_),
        windows_(windows(trial, prompt ? kOnePrompt : kStreamRows)) {
    for (Window& window : windows_) window.position = (trial.shape().k - 1) / (1 + 3 * window.stream) + window.earlier;
    // Scores spread widely enough that a few keys hold most of the weight, so that losing any run of keys shows.
    const float size = trial.exact_sums() ? 0 : flips_rounding ? 64 : 9;
    queries_ = trial.rows("queries", trial.shape().n, -size, size);
    trial.plant(queries_);
  }

  void run() {
    const Pages pages(trial_, windows_, kv_heads_, dim_, true);
    const Tensor pool = trial_.input(fill_cache(pages), Layout::kBf16);
    const Tensor queries = trial_.input(queries_, Layout::kOpenRows);
    const Tensor output = trial_.output(queries_.rows, queries_.width, Layout::kOperand);
    if (trial_.on_cuda()) {
#ifdef TF_WITH_CUDA
      const size_t splits = prompt_ ? 0 : size_t{queries_.rows} * kv_heads_ * group_ * cuda::kMaxKeySplits;
      auto* scratch = static_cast<float*>(trial_.scratch(splits * cuda::split_floats(dim_) * sizeof(float), 0xFF));
      run_op(trial_, pass_of(trial_, prompt_ ? cuda::Role::kPrompt : cuda::Role::kDecode, batch_of(windows_)),
             cuda::Attend{as_rows(queries), pages.cuda_cache(trial_, pool), scratch, as_operand(output)});
#endif
    } else {
      trial_.run([&] {
        for (uint32_t row = 0; row < queries_.rows; ++row) {
          for (uint32_t head = 0; head < kv_heads_ * group_; ++head) {
            cpu::attention(pages.cpu_cache(pool), pages.pages_of(window_of(windows_, row)), length_of(row),
                           head / group_, &queries[row][head * dim_], &output[row][head * dim_]);
          }
        }
      });
    }

    if (rounds_queries_) trial_.round(queries_, Type::kBF16);
    const Output description{.precision = precision(), .cost = 2.0 * length_of(windows_.front().rows - 1)};
    trial_.check(output, description,
                 [this, held = UINT64_MAX, softmax = Softmax()](uint32_t row, uint32_t column) mutable {
                   const uint64_t wanted = uint64_t{row} << 32 | column / dim_;
                   if (std::exchange(held, wanted) != wanted) softmax = weigh(row, column / dim_);
                   const Table& values = values_[window_of(windows_, row).lane];
                   const uint32_t value_column = column / dim_ / group_ * dim_ + column % dim_;
                   Expected expected;
                   for (size_t key = 0; key < softmax.weights.size(); ++key)
                     expected.add(softmax.weights[key] * values[key][value_column]);
                   expected.extra = trial_.exact_sums() ? 0 : softmax.error * expected.mag;
                   return expected;
                 });
  }

 private:
  struct Softmax {
    std::vector<double> weights;
    double error = 0;  // of any weight, relative to it
  };

  uint32_t length_of(uint32_t row) const {
    const Window& window = window_of(windows_, row);
    return window.position + row - window.first_row + 1;
  }

  // The weighted values' chain and the weights' own, each through the merges of 4 warps and 64 splits. A decode warp
  // takes a quarter of a split, which is two pages or under a 32nd of the keys. Then a reciprocal and a product.
  Precision precision() const {
    double keys = 0;
    for (const Window& window : windows_) keys = std::max<double>(keys, window.position + window.rows);
    if (!trial_.on_cuda()) return {Type::kF32, 2 * (keys + 1), 1};
    const double chain = prompt_ ? keys : std::max(2.0 * kPageTokens, keys / 32) / 4;
    return {Type::kBF16, tensor_core_depth(chain) + chain + 2 * (4 + 64), 2};
  }

  // Whatever lies past a lane's last token is NaN.
  Table fill_cache(const Pages& pages) {
    Table pool = pages.pool(NAN);
    keys_.resize(lane_count(windows_));
    values_.resize(keys_.size());
    for (const Window& window : windows_) {
      const auto random = [&](const char* name) {
        Table table =
            trial_.random(name + std::to_string(window.stream), window.position + window.rows, kv_heads_ * dim_, -1, 1);
        trial_.round(table, Type::kBF16);
        return table;
      };
      const Table& keys = keys_[window.lane] = random("keys");
      Table& values = values_[window.lane] = random("values");
      if (trial_.exact_sums()) make_values_exact(values);
      trial_.rig().split(keys.rows, size_t{64} * keys.width, [&](cpu::Range range) {
        for (size_t position = range.begin; position < range.end; ++position) {
          for (uint32_t column = 0; column < keys.width; ++column) {
            pool.values[pages.index(window, position, Pages::kKey, column)] = keys[position][column];
            pool.values[pages.index(window, position, Pages::kValue, column)] = values[position][column];
          }
        }
      });
    }
    return pool;
  }

  // With queries of zero every weight is exactly 1. The values that all rows see cancel, and later ones are zero.
  void make_values_exact(Table& values) const {
    constexpr uint32_t kPatterns = 4;
    const std::vector<float> ones(trial_.shape().k, 1);
    for (uint32_t pattern = 0; pattern < kPatterns; ++pattern) {
      std::vector<float> terms = exact_dot(trial_, ones, pattern, precision());
      terms.resize(values.rows);
      for (uint32_t key = 0; key < values.rows; ++key) {
        for (uint32_t column = pattern; column < values.width; column += kPatterns) values[key][column] = terms[key];
      }
    }
  }

  // A weight's exponent is off by its score's sum and by 4 roundings each of the score and of its distance from the
  // top. It then passes an exponential (2 ulp) and a product for itself, for every page and for both merges. The same
  // errors are in the total. CUDA rounds weights to bf16 for the second product.
  Softmax weigh(uint32_t row, uint32_t head) const {
    const Table& keys = keys_[window_of(windows_, row).lane];
    const float* query = &queries_[row][head * dim_];
    Softmax softmax{std::vector<double>(length_of(row))};
    const double scale = 1 / std::sqrt(dim_);
    double top = -INFINITY;
    double largest_mag = 0;
    for (size_t key = 0; key < softmax.weights.size(); ++key) {
      const float* values = &keys[key][head / group_ * dim_];
      Expected score;
      for (uint32_t i = 0; i < dim_; ++i) score.add(double{query[i]} * values[i]);
      softmax.weights[key] = scale * score.want;
      top = std::max(top, scale * score.want);
      largest_mag = std::max(largest_mag, scale * score.mag);
    }
    double total = 0;
    for (double& weight : softmax.weights) {
      weight = std::exp(weight - top);
      total += weight;
    }
    for (double& weight : softmax.weights) weight /= total;

    const double pages = std::ceil(static_cast<double>(softmax.weights.size()) / kPageTokens);
    const double sum = trial_.on_cuda() ? tensor_core_depth(dim_) : dim_ + 1;
    const double exponent = gamma(sum + 4 + 2 * 4) * largest_mag + gamma(5 * (pages + 3));
    softmax.error = std::exp(2 * exponent) * (1 + (trial_.on_cuda() ? unit(Type::kBF16) : 0)) - 1;
    return softmax;
  }

  Trial& trial_;
  const uint32_t dim_;
  const bool prompt_;
  const bool rounds_queries_;
  const uint32_t kv_heads_;
  const uint32_t group_;
  std::vector<Window> windows_;
  Table queries_;
  std::vector<Table> keys_;  // by lane: [tokens, kv_heads * head_dim]
  std::vector<Table> values_;
};

Case attention_case(uint32_t dim, bool prompt) {
  return {.name = "attention." + std::to_string(dim),
          .body = [=](Trial& trial) { Attention(trial, dim, prompt, false).run(); },
          .accum = Type::kF32,
          .invariance = prompt ? Invariance::kCut : Invariance::kRound};
}

}  // namespace

void add_attention_cases(Cases& cases) {
  for (const uint32_t dim : {64U, 128U}) {
    // A stream's 8 rows see k to k + 7 keys, which here cross a page, a split, and the doublings of the splits' length.
    Case decode = attention_case(dim, false);
    decode.kernels = {"attend_split<" + std::to_string(dim) + "*>", "merge_splits"};
    decode.served = {{128, 32 * dim, 381, 2}, {8, 32 * dim, 1, 2},     {8, 32 * dim, 61, 2},   {8, 40 * dim, 125, 8},
                     {8, 17 * dim, 253, 1},   {16, 32 * dim, 8189, 2}, {8, 3 * dim, 16381, 1}, {8, 2 * dim, 65533, 1}};
    decode.small = {{10, 3 * dim, 125, 1}, {1, 34 * dim, 1, 2}, {2, dim, 8192, 1}};
    cases.add(Where::kCpu, decode);
    decode.name += ".decode";
    cases.add(Where::kCuda, decode);

    Case prompt = attention_case(dim, true);
    prompt.name += ".prompt";
    prompt.kernels = {"attend_prompt<" + std::to_string(dim) + "*>"};
    prompt.served = {{65, 32 * dim, 61, 2},
                     {2048, 32 * dim, 1, 2},
                     {130, 40 * dim, 700, 8},
                     {50, 3 * dim, 1, 1},
                     {16, 32 * dim, 8189, 2}};
    prompt.small = {{50, 3 * dim, 30, 1}, {4, 2 * dim, 4100, 2}};
    prompt.tiles = {.rows = {8}};
    cases.add(Where::kCuda, prompt);
  }
  Case any_size = attention_case(22, false);
  any_size.served = {{16, 6 * 22, 61, 2}, {4, 22, 4100, 1}};
  cases.add(Where::kCpu, any_size);

  // CUDA rounds queries to bf16 and the CPU does not. Held to the other's reference, each must fail.
  cases.add({.name = "planted.attention_query_rounding",
             .body = [](Trial& trial) { Attention(trial, 64, false, true).run(); },
             .served = {{8, 4 * 64, 61, 1}},
             .accum = Type::kF32,
             .planted = Gate::kShapes});
}

}  // namespace tf::sdk::contract
