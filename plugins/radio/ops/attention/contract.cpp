#include <algorithm>
#include <string>
#include <utility>

#include "plugins/radio/ops/attention/cuda.h"
#include "plugins/radio/ops/attention/formula.h"
#include "plugins/radio/ops/case_values.h"
#include "sdk/contract/sums.h"

namespace tf::radio {
namespace {

struct Kernel {
  void (*run)(const sdk::cuda::Queue&, const cuda::Attend&);
  const char* suffix;
  const char* function;
  uint32_t block_queries;
  uint32_t tile_keys;
};

constexpr Kernel kPortable{cuda::run_portable, "", "attend_patches", 128, 64};
constexpr Kernel kHopper{cuda::run_hopper, ".hopper", "hopper_attend_patches", 192, 112};

// rows: the queries; n: all heads' width; k: the keys; variant: a head's width.
class Attention {
 public:
  // The reference is told of `unseen_keys` more than the kernel.
  Attention(Trial& trial, const Kernel& kernel, uint32_t unseen_keys = 0)
      : trial_(trial), shape_(trial.shape()), kernel_(kernel), unseen_keys_(unseen_keys) {
    // Scores spread widely enough that a few keys hold most of the weight, so that losing any run of keys shows.
    const float size = trial.exact_sums() ? 0 : 9;
    queries_ = trial.rows("queries", shape_.n, -size, size);
    keys_ = trial.random("keys", shape_.k, shape_.n, -1, 1);
    values_ = trial.random("values", shape_.k, shape_.n, -1, 1);
    trial.plant(queries_);
    if (trial.exact_sums()) make_values_exact();
    for (Table* table : {&queries_, &keys_, &values_}) trial.round(*table, Type::kBF16);
  }

  void run() {
    const uint32_t dim = shape_.variant;
    const Tensor out = trial_.output(shape_.rows, shape_.n, Layout::kBf16);
    const cuda::Attend op{trial_.input(side_by_side(), Layout::kBf16).as<uint16_t>(),
                          out.as<uint16_t>(),
                          shape_.rows,
                          shape_.k - unseen_keys_,
                          shape_.n / dim,
                          dim};
    trial_.run([&] { kernel_.run(queue(trial_), op); });

    trial_.check(out, {.precision = precision(), .cost = 2.0 * shape_.k},
                 [=, this, held = UINT64_MAX, softmax = Softmax()](uint32_t row, uint32_t column) mutable {
                   const uint64_t wanted = uint64_t{row} << 32 | column / dim;
                   if (std::exchange(held, wanted) != wanted) softmax = weigh(row, column / dim * dim);
                   Expected expected;
                   for (uint32_t key = 0; key < shape_.k; ++key)
                     expected.add(softmax.weights[key] * values_[key][column]);
                   expected.extra = trial_.exact_sums() ? 0 : softmax.error * expected.mag;
                   return expected;
                 });
  }

 private:
  struct Softmax {
    std::vector<double> weights;
    double error = 0;  // of any weight, relative to it
  };

  double tiles() const { return std::ceil(static_cast<double>(shape_.k) / kernel_.tile_keys); }

  // The weighted values' chain and the weights' own, of which a thread has a quarter; each shrinks once a tile. Then
  // a reciprocal of 2 ulp and a product.
  Precision precision() const {
    return {Type::kBF16, tensor_core_depth(shape_.k) + shape_.k / 4.0 + 3 + 2 * tiles(), 5};
  }

  // Whatever lies past the last query, key or value is NaN.
  Table side_by_side() const {
    Table qkv(std::max(shape_.rows, shape_.k) + 1, 3 * shape_.n, NAN);
    size_t column = 0;
    for (const Table* table : {&queries_, &keys_, &values_}) {
      for (uint32_t row = 0; row < table->rows; ++row) std::ranges::copy((*table)[row], &qkv[row][column]);
      column += shape_.n;
    }
    return qkv;
  }

  // With queries of zero every weight is exactly 1, and the values cancel.
  void make_values_exact() {
    constexpr uint32_t kPatterns = 4;
    const std::vector<float> ones(shape_.k, 1);
    for (uint32_t pattern = 0; pattern < kPatterns; ++pattern) {
      const std::vector<float> terms = exact_dot(trial_, ones, pattern, precision());
      for (size_t i = pattern; i < values_.values.size(); i += kPatterns) values_.values[i] = terms[i / shape_.n];
    }
  }

  // A weight's exponent is off by its score's sum, by the scale's rounding and by those of its distances from the
  // peaks. It passes an exponential of 2 ulp for itself and for every tile. The same errors are in the total, and the
  // weight is rounded to bf16 for the second product.
  Softmax weigh(uint32_t row, uint32_t first_column) const {
    const uint32_t dim = shape_.variant;
    const auto query = queries_[row].subspan(first_column, dim);
    double largest_mag = 0;  // no key's value is over 1
    for (const float value : query) largest_mag += std::fabs(value) / std::sqrt(dim);
    const double exponent =
        gamma(tensor_core_depth(dim) + 1 + 2 * 2, Type::kF32) * largest_mag + gamma(4 * (tiles() + 1), Type::kF32);
    return {
        formula::attention_weights(query, shape_.k, [&](size_t key) { return keys_[key].subspan(first_column, dim); }),
        std::exp(2 * exponent) * (1 + unit(Type::kBF16)) - 1};
  }

  Trial& trial_;
  const Shape shape_;
  const Kernel& kernel_;
  const uint32_t unseen_keys_;
  Table queries_;
  Table keys_;
  Table values_;
};

void add_kernel_cases(Cases& cases, const Kernel& kernel) {
  for (const uint32_t dim : {80U, 72U, 64U}) {
    Case entry{.name = "patch_attention." + std::to_string(dim) + kernel.suffix,
               .body = [&](Trial& trial) { Attention(trial, kernel).run(); },
               .kernels = {kernel.function + std::string(dim == 64 ? "<*64*>" : "<*80*>")},
               .served = {{260, 2 * dim, 260, dim},
                          {kSquarePassRows, 16 * dim, kSquarePassRows, dim},
                          {kLargestPassRows, (dim == 80 ? 16 : 2) * dim, kLargestPassRows, dim}},
               // Only thousands of keys make sums that half precision gets wrong in every order.
               .small = {{200, 2 * dim, 500, dim}, {11, dim, 11, dim}, {4, dim, 4100, dim}},
               .tiles = {.rows = {kernel.block_queries}, .k = {kernel.tile_keys}},
               .accum = Type::kF32};
    if (dim == 64) entry.served.push_back({74, 4 * 16, 74, 16});
    cases.add(Where::kCuda, entry);
  }
}

void add_attention_cases(Cases& cases) {
  add_kernel_cases(cases, kPortable);
  add_kernel_cases(cases, kHopper);
  cases.add(Where::kCuda, {.name = "planted.patch_attention_drops_a_key",
                           .body = [](Trial& trial) { Attention(trial, kPortable, 1).run(); },
                           .served = {{260, 160, 257, 80}},
                           .accum = Type::kF32,
                           .planted = Gate::kShapes});
}

const Register kCases(add_attention_cases);

}  // namespace
}  // namespace tf::radio
