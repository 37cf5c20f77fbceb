#include <algorithm>
#include <array>

#include "plugins/radio/ops/case_values.h"
#include "plugins/radio/ops/resize/cuda.h"
#include "plugins/radio/ops/resize/formula.h"

namespace tf::radio {
namespace {

constexpr uint32_t kSide = 16;
constexpr uint32_t kPatchValues = 3 * kSide * kSide;

struct Sizes {
  uint32_t from_width;
  uint32_t from_height;
  uint32_t to_width;
  uint32_t to_height;
  uint32_t band_lines;
};

constexpr std::array<Sizes, 8> kSizes = {{{37, 23, 640, 448, 5},
                                          {2048, 1664, 2048, 1664, 341},
                                          {4000, 3000, 2112, 1600, 174},
                                          {1, 1, 512, 512, 1},
                                          {9000, 7, 32, 16, 1},
                                          {5, 9000, 16, 32, 100},
                                          {70, 101, 32, 48, 2},
                                          {9, 5, 48, 16, 5}}};

// One axis of one sample. The kernel's weights may be fused where the host's are not: each has 6 roundings of values
// up to 8, and they reach the sample once through its sum and once through their total.
struct Axis : formula::AxisWeights {
  Axis(Filter filter, uint32_t from, uint32_t to, uint32_t index)
      : AxisWeights(formula::axis_weights(filter, from, to, index)) {
    const auto taps = static_cast<double>(weights.size());
    for (const double weight : weights) size += std::fabs(weight);
    const double weight_error = 6 * 8 * kRound * taps / Taps(filter, from, to, index).total();
    error = (weight_error + gamma(taps + 1, Type::kF32) * size) * (1 + size);
  }

  double size = 0;   // of all the weights
  double error = 0;  // for samples up to 1
};

// The variant is an index into kSizes. The bands must leave the bytes that one band of the whole picture gives.
void resize(Trial& trial, Filter filter) {
  const Sizes sizes = kSizes.at(trial.shape().variant);
  const size_t line_bytes = size_t{3} * sizes.from_width;
  std::vector<uint8_t> pixels(line_bytes * sizes.from_height);
  const uint64_t seed = trial.seed("pixels");
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<uint8_t>(random_bits(seed, i));
  const uint8_t* source = trial.input(pixels);

  const uint32_t across = sizes.to_width / kSide;
  const Tensor banded = trial.output(across * (sizes.to_height / kSide), kPatchValues, Layout::kBf16);
  const Tensor whole = trial.output(banded.rows, kPatchValues, Layout::kBf16);
  const auto lines = [&](uint32_t count) {
    return static_cast<float*>(trial.scratch(size_t{count} * sizes.to_width * 3 * sizeof(float), 0xFF));
  };
  cuda::Resize op{.filter = filter,
                  .from_width = sizes.from_width,
                  .from_height = sizes.from_height,
                  .to_width = sizes.to_width,
                  .to_height = sizes.to_height,
                  .mean = {0.48F, 0.46F, 0.41F},
                  .deviation = {0.27F, 0.26F, 0.28F},
                  .narrowed = lines(sizes.from_height),
                  .unfinished = lines(sizes.to_height),
                  .patch_side = kSide,
                  .patch_stride = kPatchValues};
  const auto run_bands = [&](const Tensor& out, uint32_t most) {
    op.patches = out.as<uint16_t>();
    for (uint32_t first = 0; first < sizes.from_height; first += most) {
      run(queue(trial), op, {source + first * line_bytes, first, std::min(most, sizes.from_height - first)});
    }
  };
  trial.run([&] {
    run_bands(banded, sizes.band_lines);
    run_bands(whole, sizes.from_height);
  });

  const Table got = trial.read(banded);
  trial.check(got, {.precision = {.out = Type::kBF16, .ops = 2}, .cost = 100}, [&](uint32_t patch, uint32_t value) {
    const uint32_t channel = value / (kSide * kSide);
    const Axis x(filter, sizes.from_width, sizes.to_width, patch % across * kSide + value % kSide);
    const Axis y(filter, sizes.from_height, sizes.to_height, patch / across * kSide + value / kSide % kSide);
    double sample = 0;
    for (size_t i = 0; i < y.weights.size(); ++i) {
      const uint8_t* line = &pixels[(y.first + i) * line_bytes + size_t{3} * x.first + channel];
      for (size_t j = 0; j < x.weights.size(); ++j) sample += y.weights[i] * x.weights[j] * line[3 * j];
    }
    const double error = x.error * y.size + y.error * (x.size + x.error) + kRound * x.size * y.size;
    return Expected{.want = formula::normalize_sample(sample, op.mean[channel], op.deviation[channel]),
                    .extra = error / op.deviation[channel]};
  });
  if (got.values != trial.read(whole).values) throw Failure("the bands' edges moved a value");
}

void add_resize_cases(Cases& cases) {
  const auto shape = [](uint32_t variant) { return Shape{.rows = 1, .variant = variant}; };
  for (const Filter filter : {Filter::kBicubic, Filter::kBilinear}) {
    cases.add(Where::kCuda, {.name = filter == Filter::kBicubic ? "resize.bicubic" : "resize.bilinear",
                             .body = [=](Trial& trial) { resize(trial, filter); },
                             .kernels = {"resize_width", "resize_height"},
                             .served = {shape(0), shape(1), shape(2), shape(3), shape(4), shape(5), shape(6)},
                             .small = {shape(6), shape(7)},
                             .takes_floats = false,
                             .margin = {.reason = "a filter's weights are not integers"}});
  }
}

const Register kCases(add_resize_cases);

}  // namespace
}  // namespace tf::radio
