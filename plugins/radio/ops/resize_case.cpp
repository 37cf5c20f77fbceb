#include <algorithm>
#include <array>

#include "plugins/radio/ops/case_values.h"
#include "plugins/radio/ops/resize.h"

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

// A resized sample is the sum of weights[i] x source[first + i]. The taps are float by definition; the rest is exact.
struct AxisWeights {
  uint32_t first = 0;
  std::vector<double> weights;
};

AxisWeights axis_weights(Filter filter, uint32_t from, uint32_t to, uint32_t index) {
  const Taps taps(filter, from, to, index);
  AxisWeights axis{taps.first(), {}};
  double total = 0;
  for (uint32_t j = taps.first(); j < taps.end(); ++j) total += axis.weights.emplace_back(taps.weight(j));
  for (double& weight : axis.weights) weight /= total;
  return axis;
}

double normalize_sample(double sample, double mean, double deviation) { return (sample / 255 - mean) / deviation; }

// One axis of one sample. The kernel's weights may be fused where the host's are not: each has 6 roundings of values
// up to 8, and they reach the sample once through its sum and once through their total.
struct Axis : AxisWeights {
  Axis(Filter filter, uint32_t from, uint32_t to, uint32_t index) : AxisWeights(axis_weights(filter, from, to, index)) {
    const auto taps = static_cast<double>(weights.size());
    for (const double weight : weights) size += std::fabs(weight);
    const double weight_error = 6 * 8 * kRound * taps / Taps(filter, from, to, index).total();
    error = (weight_error + gamma(taps + 1, Type::kF32) * size) * (1 + size);
  }

  double size = 0;   // of all the weights
  double error = 0;  // for samples up to 1
};

// The variant is an index into kSizes. The bands must leave the bytes that one band of the whole picture gives.
void cuda_resize(Trial& trial, Filter filter) {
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
      op.band = {source + first * line_bytes, first, std::min(most, sizes.from_height - first)};
      launch_op(trial, {}, op);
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
    return Expected{.want = normalize_sample(sample, op.mean[channel], op.deviation[channel]),
                    .extra = error / op.deviation[channel]};
  });
  if (got.values != trial.read(whole).values) throw Failure("the bands' edges moved a value");
}

// From rows x k pixels to n x n, in bands of 5 lines; variant: the filter.
void cpu_resize(Trial& trial) {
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
      const sdk::cpu::RowSpan lines = band.cpu().slice(0, std::min(band.rows, shape.rows - first));
      cpu::resize_across(settings.filter, source + size_t{first} * noise.width, shape.k, {0, shape.n}, lines);
      cpu::resize_down(settings.filter, lines, first, shape.rows, picture.cpu());
    }
    cpu::take_patch(settings, picture.cpu(), {out.as<float>(), size_t{out.rows} * out.width});
  });
  trial.check(out, {.precision = {.ops = 1}, .per_row = false}, [&](uint32_t row, uint32_t column) {
    const uint32_t channel = row / shape.n;
    const auto down = axis_weights(settings.filter, shape.rows, shape.n, row % shape.n);
    const auto across = axis_weights(settings.filter, shape.k, shape.n, column);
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
    return Expected{normalize_sample(sample.want, settings.mean[channel], deviation), 0,
                    gamma(depth) * sample.mag / 255 / deviation};
  });
}

void add_resize_cases(Cases& cases) {
  cases.add(Where::kCpu, {.name = "resize",
                          .body = cpu_resize,
                          .served = {{1080, 256, 1920}, {23, 512, 37}, {128, 128, 300}, {1080, 256, 100, 1}},
                          .small = {{23, 32, 137}, {50, 16, 9, 1}},
                          .takes_floats = false});
  const auto shape = [](uint32_t variant) { return Shape{.rows = 1, .variant = variant}; };
  for (const Filter filter : {Filter::kBicubic, Filter::kBilinear}) {
    cases.add(Where::kCuda, {.name = filter == Filter::kBicubic ? "resize.bicubic" : "resize.bilinear",
                             .body = [=](Trial& trial) { cuda_resize(trial, filter); },
                             .kernels = {"resize_width", "resize_height"},
                             .served = {shape(0), shape(1), shape(2), shape(3), shape(4), shape(5), shape(6)},
                             .small = {shape(6), shape(7)},
                             .takes_floats = false,
                             .margin = {.reason = "a filter's weights are not integers"},
                             .ops = {cuda::Resize::kName}});
  }
}

const Register kCases(add_resize_cases);

}  // namespace
}  // namespace tf::radio
