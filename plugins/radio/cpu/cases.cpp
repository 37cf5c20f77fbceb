// The CPU kernels under the contract. The products, the RMS norm and the squared ReLU are the SDK's own.
#include <algorithm>

#include "plugins/radio/ops/attention/cpu.h"
#include "plugins/radio/ops/attention/formula.h"
#include "plugins/radio/ops/glue/cpu.h"
#include "plugins/radio/ops/glue/formula.h"
#include "plugins/radio/ops/layer_norm/cpu.h"
#include "plugins/radio/ops/layer_norm/formula.h"
#include "plugins/radio/ops/position/cpu.h"
#include "plugins/radio/ops/position/formula.h"
#include "plugins/radio/ops/resize/cpu.h"
#include "plugins/radio/ops/resize/formula.h"
#include "sdk/ops/ring_attention/contract.h"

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

void layer_norm_case(Trial& trial) {
  constexpr float kEpsilon = 1e-6F;
  const uint32_t width = trial.shape().k;
  const float size = trial.shape().variant == 0 ? 4 : 0.002F;  // the second lets epsilon matter
  Table x = trial.rows("x", width, -size, 2 * size);
  const Table affine = trial.random("affine", 2, width, -2, 2);
  trial.plant(x);
  const Tensor in = trial.input(x);
  const Tensor weights = trial.input(affine);
  const Tensor out = trial.output(x.rows, width);
  trial.run([&] {
    for (uint32_t row = 0; row < x.rows; ++row) layer_norm(in[row], weights[0], weights[1], kEpsilon, out[row]);
  });
  // It is float64 up to the one rounding; no normed value exceeds the root of the width.
  trial.check(
      out, {.precision = {.depth = 2.0 * width}}, row_by_row([&](uint32_t row) {
        std::vector<Expected> expected;
        for (const double y : formula::layer_norm(widen(x[row]), widen(affine[0]), widen(affine[1]), kEpsilon)) {
          expected.push_back({y, 2 * std::sqrt(width) + 2});
        }
        return expected;
      }));
}

// Variant 0 is bias and GELU; 1 is bias and the residual, and 2 the same with a layer scale.
void glue_case(Trial& trial) {
  const Shape shape = trial.shape();
  Table x = trial.rows("x", shape.n, -8, 8);
  const Table residual = trial.rows("residual", shape.n, -8, 8);
  const Table vectors = trial.random("vectors", 2, shape.n, -2, 2);
  trial.plant(x);
  const Tensor product = trial.state(x);
  const Tensor stream = trial.state(residual);
  const Tensor given = trial.input(vectors);
  trial.run([&] {
    for (uint32_t row = 0; row < x.rows; ++row) {
      add_bias(product[row], given[0]);
      if (shape.variant == 0) erf_gelu(product[row]);
      if (shape.variant != 0) add_branch(product[row], given[1].first(shape.variant == 2 ? shape.n : 0), stream[row]);
    }
  });
  trial.check(shape.variant == 0 ? product : stream, {}, [&](uint32_t row, uint32_t column) {
    const double biased = x[row][column] + vectors[0][column];  // summed in fp32, as in the kernel
    // 1 + erf is off by its argument's two roundings, 1 ulp and the sum's own, which is at most 5 roundings of 1.
    if (shape.variant == 0) {
      return Expected{formula::activate(Activation::kErfGelu, biased), 0, gamma(5) * std::fabs(biased) / 2};
    }
    const double branch = shape.variant == 2 ? vectors[1][column] * biased : biased;
    return Expected{residual[row][column] + branch, 0, kRound * std::fabs(branch)};
  });
}

// rows: the patches of a grid that is 7 wide; n: the width; k: the table's side; variant: align_corners.
void position_case(Trial& trial) {
  constexpr uint32_t kAcross = 7;
  const Shape shape = trial.shape();
  const uint32_t down = (shape.rows + kAcross - 1) / kAcross;
  const bool aligned = shape.variant != 0;
  const Table table = trial.random("table", shape.k * shape.k, shape.n, -1, 1);
  Table x = trial.rows("x", shape.n, -2, 2);
  trial.plant(x);
  const sdk::Matrix positions{"", sdk::Format::kF32, table.rows, shape.n, trial.input(table).as<std::byte>()};
  const Tensor rows = trial.state(x);
  const std::span<float> scratch(static_cast<float*>(trial.scratch(shape.n * sizeof(float))), shape.n);
  const auto blend = [&](uint32_t index) { return blend_at(shape.k, std::max(kAcross, down), index, aligned); };
  trial.run([&] {
    for (uint32_t row = 0; row < x.rows; ++row) {
      add_position(positions, shape.k, blend(row / kAcross), blend(row % kAcross), scratch, rows[row]);
    }
  });
  trial.check(rows, {}, [&](uint32_t row, uint32_t column) {
    Expected sum;
    sum.add(x[row][column]);
    for (const auto& tap : formula::position_taps(shape.k, aligned, kAcross, down, row)) {
      sum.add(tap.weight * table[tap.row][column]);
    }
    sum.extra = gamma(3 + 1 + 4) * sum.mag;  // a weight, a product and the sums
    return sum;
  });
}

// From rows x k pixels to n x n, in bands of 5 lines; variant: the filter.
void resize_case(Trial& trial) {
  const Shape shape = trial.shape();
  const Preprocessing settings{static_cast<Filter>(shape.variant), {0.48F, 0.46F, 0.41F}, {0.27F, 0.26F, 0.28F}};
  const Table noise = trial.rows("pixels", shape.k * kChannels, 0, 255.9F);
  const std::vector<uint8_t> pixels(noise.values.begin(), noise.values.end());
  const uint8_t* source = trial.input(pixels);
  const Tensor band = trial.output(5, shape.n * kChannels);
  const Tensor picture = trial.output(shape.n, band.width);
  const Tensor out = trial.output(kChannels * shape.n, shape.n);
  trial.run([&] {
    for (uint32_t first = 0; first < shape.rows; first += band.rows) {
      const sdk::cpu::Rows lines = band.cpu().slice(0, std::min(band.rows, shape.rows - first));
      resize_across(settings.filter, source + size_t{first} * noise.width, shape.k, {0, shape.n}, lines);
      resize_down(settings.filter, lines, first, shape.rows, picture.cpu());
    }
    take_patch(settings, picture.cpu(), {out.as<float>(), size_t{out.rows} * out.width});
  });
  trial.check(out, {.precision = {.ops = 1}, .per_row = false}, [&](uint32_t row, uint32_t column) {
    const uint32_t channel = row / shape.n;
    const auto down = formula::axis_weights(settings.filter, shape.rows, shape.n, row % shape.n);
    const auto across = formula::axis_weights(settings.filter, shape.k, shape.n, column);
    Expected sample;
    for (size_t y = 0; y < down.weights.size(); ++y) {
      const uint8_t* line = &pixels[(down.first + y) * noise.width + across.first * kChannels + channel];
      for (size_t x = 0; x < across.weights.size(); ++x)
        sample.add(down.weights[y] * across.weights[x] * line[x * kChannels]);
    }
    // On each axis the samples' chain and the weights' own, whose terms' sizes add up to less than twice their sum; a
    // division and a product. Then the division by 255.
    const double depth = 3.0 * static_cast<double>(down.weights.size() + across.weights.size()) + 2 * 2 + 1;
    const double deviation = settings.deviation[channel];
    return Expected{formula::normalize_sample(sample.want, settings.mean[channel], deviation), 0,
                    gamma(depth) * sample.mag / 255 / deviation};
  });
}

void add_cases(Cases& cases) {
  cases.add(Where::kCpu, {.name = "patch_attention",
                          .body = attention_case,
                          .served = {{48, 80, 1034}, {17, 72, 13322}, {48, 64, 11}, {1, 256, 65}},
                          .small = {{19, 10, 131}},
                          .tiles = {.rows = {kAttentionQueries}, .k = {64}},
                          .accum = Type::kF32,
                          .invariance = Invariance::kRound});
  cases.add(Where::kCpu, {.name = "layer_norm",
                          .body = layer_norm_case,
                          .served = {{48, 0, 1280}, {5, 0, 1152, 1}},
                          .small = {{9, 0, 131}, {5, 0, 64, 1}},
                          .accum = Type::kF64,
                          .invariance = Invariance::kRound});
  for (const auto& [variant, name] :
       {std::pair{0U, "bias_gelu"}, {1U, "bias_residual"}, {2U, "bias_scaled_residual"}}) {
    cases.add(Where::kCpu, {.name = name,
                            .body = glue_case,
                            .served = {{48, 5120, 0, variant}, {48, 1280, 0, variant}},
                            .small = {{9, 131, 0, variant}},
                            .invariance = Invariance::kRound});
  }
  cases.add(Where::kCpu, {.name = "position",
                          .body = position_case,
                          .served = {{280, 64, 128}, {1400, 64, 128}, {896, 64, 128}, {280, 64, 128, 1}},
                          .small = {{21, 13, 4}, {77, 13, 16, 1}}});
  cases.add(Where::kCpu, {.name = "resize",
                          .body = resize_case,
                          .served = {{1080, 256, 1920}, {23, 512, 37}, {128, 128, 300}, {1080, 256, 100, 1}},
                          .small = {{23, 32, 137}, {50, 16, 9, 1}},
                          .takes_floats = false});
}

const Register kCases(add_cases);

}  // namespace
}  // namespace tf::radio::cpu
