// A shape's rows and variant are the picture's height and width on the convolution's smaller side; n is its outputs and
// k its inputs.
#include "plugins/idol/ops/cases.h"

#include <algorithm>

#include "plugins/idol/ops/conv/cuda.h"
#include "plugins/idol/ops/conv/formula.h"
#include "sdk/formats/floats.h"

namespace tf::idol::cuda {
namespace {

using Shapes = std::vector<sdk::contract::Shape>;

enum class Kernel : uint8_t { kFma, kPicture, kSplit, kHopper };

struct Variant {
  Kernel kernel;
  Window window;
  bool adds = false;
  bool half_reference = false;  // for a control: the reference reads its input as fp16
};

// A chain, and the sums of the chains.
double fma_depth(uint32_t terms) { return std::min(terms, kFmaChainTerms) + divide_up(terms, kFmaChainTerms) - 1; }

class ConvTrial {
 public:
  ConvTrial(Trial& trial, Variant variant)
      : trial_(trial),
        variant_(variant),
        shape_(shape_of(trial, variant.window)),
        terms_(shape_.inputs * side_of(shape_.window) * side_of(shape_.window)),
        pixels_(shape_.out_height() * shape_.out_width()),
        x_(trial.random("x", shape_.height * shape_.width, shape_.inputs, -2, 2)),
        weight_(trial.random("weight", shape_.outputs, terms_, -1, 1)),
        bias_(trial.random("bias", 1, shape_.outputs, -1, 1)),
        residual_(variant.adds ? trial.random("residual", pixels_, shape_.outputs, -2, 2) : Table()),
        // The bias and the residual are two more terms.
        precision_{.depth = (splits() ? sdk::contract::tensor_core_depth(2 * terms_) : fma_depth(terms_)) + 2} {
    trial.round(weight_, Type::kBF16);
    trial.plant(variant.kernel == Kernel::kPicture ? weight_ : x_);
    if (variant.kernel == Kernel::kPicture) make_picture();
    if (trial.exact_sums()) make_sums_exact();
  }

  void run_and_check() {
    const Tensor y = variant_.adds ? trial_.state(residual_) : trial_.output(pixels_, shape_.outputs);
    const ConvOutput out{trial_.input(bias_.values), variant_.adds ? y.as<float>() : nullptr, y.as<float>()};
    if (splits()) {
      run_split(out, y);
    } else {
      run_fma(out);
    }
    if (variant_.half_reference) {
      trial_.round(x_, Type::kF16);
      for (double& value : picture_) value = round_to(Type::kF16, value);
    }
    trial_.check(y, {.precision = precision_, .cost = 4.0 * terms_}, [&](uint32_t pixel, uint32_t output) {
      Expected sum;
      each_term(pixel, output, [&](double term) { sum.add(term); });
      // The kernel rounds 2p - 1 once.
      if (variant_.kernel == Kernel::kPicture && !trial_.exact_sums()) sum.extra = kRound * sum.mag;
      sum.add(bias_[0][output]);
      if (variant_.adds) sum.add(residual_[pixel][output]);
      return sum;
    });
  }

 private:
  static ConvShape shape_of(const Trial& trial, Window window) {
    const uint32_t scale = window == Window::kDown ? 2 : 1;
    return {window, trial.shape().rows * scale, trial.shape().variant * scale, trial.shape().k, trial.shape().n};
  }

  bool splits() const { return variant_.kernel == Kernel::kSplit || variant_.kernel == Kernel::kHopper; }

  template <typename Add>
  void each_term(uint32_t pixel, uint32_t output, const Add& add) const {
    const auto over = [&](const auto& values) {
      formula::conv_terms(shape_.window, values, {{shape_.width, shape_.height}, shape_.inputs}, weight_.values,
                          pixel / shape_.out_width(), pixel % shape_.out_width(), output, add);
    };
    bytes_.empty() ? over(x_.values) : over(picture_);
  }

  void make_picture() {
    for (const float value : x_.values) {
      bytes_.push_back(trial_.exact_sums() ? 255 : static_cast<uint8_t>(std::min((value + 2) * 64, 255.0F)));
      picture_.push_back(formula::pixel_value(bytes_.back()));
    }
  }

  // Each pixel's channels cancel. A white picture is all ones, so there the weights do.
  void make_sums_exact() {
    if (variant_.kernel == Kernel::kPicture) {
      for (uint32_t output = 0; output < shape_.outputs; ++output) {
        std::ranges::copy(trial_.cancelling(std::vector(terms_, 1.0F), output, 0x1p17F), weight_[output].begin());
      }
    } else {
      std::ranges::fill(weight_.values, static_cast<float>(std::min((1U << 14) / terms_ | 1, 255U)));
      const std::vector weights(shape_.inputs, weight_.values[0]);
      for (uint32_t pixel = 0; pixel < x_.rows; ++pixel) {
        std::ranges::copy(trial_.cancelling(weights, pixel), x_[pixel].begin());
      }
    }
    for (Table* table : {&bias_, &residual_}) {
      for (float& value : table->values) value = std::round(8 * value);
    }
    for (uint32_t i = 0; i < std::min(pixels_, 64U); ++i) {
      std::vector<float> terms;
      each_term(i, i % shape_.outputs, [&](double term) { terms.push_back(term); });
      trial_.replay(terms, {});
    }
  }

  template <typename Op>
  void run_in_bands(Op op) {
    const uint32_t height = shape_.out_height();
    trial_.run([&] {
      op.band = {0, std::min(height, kBandRows)};
      launch_op(trial_, {}, op);
      if (height <= kBandRows) return;
      op.band = {kBandRows, height - kBandRows};
      launch_op(trial_, {}, op);
    });
  }

  void run_fma(const ConvOutput& out) {
    FmaConv op{.shape = shape_, .weights = trial_.input(pack_fma_weights(shape_, weight_.values)), .out = out};
    if (bytes_.empty()) {
      op.in = trial_.input(x_.values);
    } else {
      op.picture = trial_.input(bytes_);
    }
    run_in_bands(op);
  }

  // Leaves x as the sum of its terms.
  std::vector<uint16_t> split_input() {
    std::vector<uint16_t> data(2 * x_.values.size());
    const Terms terms = conv_terms(data.data(), x_.rows, x_.width);
    for (size_t i = 0; i < x_.values.size(); ++i) {
      float& value = x_.values[i];
      const size_t place = terms.place(i / x_.width, i % x_.width);
      terms.high[place] = sdk::float_to_bf16(value);
      const float high = sdk::bf16_to_float(terms.high[place]);
      terms.low[place] = sdk::float_to_bf16(std::isinf(value) ? 0 : value - high);
      value = high + sdk::bf16_to_float(terms.low[place]);
    }
    return data;
  }

  void run_split(const ConvOutput& out, const Tensor& y) {
    SplitConv op{.shape = shape_,
                 .in = trial_.input(split_input()),
                 .weights = trial_.input(pack_split_weights(shape_, weight_.values)),
                 .out = out,
                 .hopper = variant_.kernel == Kernel::kHopper};
    const Tensor summaries = trial_.output(shape_.outputs * op.patches(), sizeof(Summary) / sizeof(float));
    op.summaries = summaries.as<Summary>();
    run_in_bands(op);
    const Table got = trial_.read(y);
    trial_.check(summaries, {.name = "summaries"}, sdk::contract::row_by_row([&](uint32_t row) {
                   return summary_of(op, got, row / op.patches(), row % op.patches());
                 }));
  }

  // Of the values that the kernel stored.
  std::vector<Expected> summary_of(const SplitConv& op, const Table& y, uint32_t output, uint32_t patch) const {
    const uint32_t top = patch / op.patches_across() * op.patch_rows();
    const uint32_t left = patch % op.patches_across() * SplitConv::kPatchColumns;
    std::vector<double> values;
    for (uint32_t row = top; row < std::min(top + op.patch_rows(), shape_.out_height()); ++row) {
      for (uint32_t column = left; column < std::min(left + SplitConv::kPatchColumns, shape_.out_width()); ++column) {
        values.push_back(y[row * shape_.out_width() + column][output]);
      }
    }
    const auto count = static_cast<double>(values.size());
    const double depth = 2 * op.patch_rows() + 2;  // a thread's chain, and two exchanges
    Expected sum;
    Expected squares;
    for (const double value : values) sum.add(value);
    for (const double value : values) squares.add(std::pow(value - sum.want / count, 2));
    sum.extra = gamma(depth) * sum.mag;
    // About a mean that is off by d, the squares grow by count d^2.
    squares.extra = gamma(depth + 3) * squares.want + 2 * std::pow(gamma(depth + 1) * sum.mag, 2) / count;
    return {{count}, sum, squares, {}};
  }

  Trial& trial_;
  const Variant variant_;
  const ConvShape shape_;
  const uint32_t terms_;
  const uint32_t pixels_;  // of the output
  Table x_;
  Table weight_;
  Table bias_;
  Table residual_;
  const Precision precision_;
  std::vector<uint8_t> bytes_;
  std::vector<double> picture_;
};

std::function<void(Trial&)> body_of(Variant variant) {
  return [variant](Trial& trial) { ConvTrial(trial, variant).run_and_check(); };
}

// A small ragged picture for the edges; the lowest level at 1024x1024; strips of the others; the small decoder's
// widths.
Shapes served_by(Window window) {
  if (window == Window::kPoint) return {{35, 72, 32, 19}, {128, 512, 512, 128}, {32, 256, 128, 512}, {18, 96, 192, 34}};
  if (window == Window::kDown) return {{35, 72, 32, 19}, {128, 512, 512, 128}, {16, 128, 128, 512}, {9, 96, 96, 1}};
  if (window == Window::kUp) return {{19, 72, 32, 11}, {64, 512, 512, 64}, {8, 256, 256, 512}, {1, 192, 192, 1}};
  return {{35, 72, 32, 19}, {128, 512, 512, 128}, {32, 128, 128, 1024}, {34, 96, 192, 2}, {18, 384, 384, 33}};
}

Case case_of(const std::string& name, const std::string& function, Variant variant) {
  const bool splits = variant.kernel == Kernel::kSplit || variant.kernel == Kernel::kHopper;
  const uint32_t step = splits ? kSplitChannels : 4;
  return {.name = name,
          .body = body_of(variant),
          .kernels = {function},
          .served = served_by(variant.window),
          .small = {{35, 72, 32, 19}, {2, 8, step, 2}},
          .tiles = {.rows = {splits ? kBandRows : 16}, .n = {kBlockOutputs, 4, 4}, .k = {16, step, step}},
          .accum = Type::kF32,
          .ops = {splits ? SplitConv::kName : FmaConv::kName}};
}

void add_fma_cases(Cases& cases) {
  const auto add = [&](const Case& entry) {
    cases.add(Where::kCuda, entry);
    return entry;
  };
  Case first = case_of("conv_in", "conv_in", {Kernel::kPicture, Window::kSame});
  first.served = {{35, 72, 3, 19}, {32, 128, 3, 1024}};
  first.small = {first.served[0]};
  first.tiles.k = {};
  Case last = case_of("conv_narrow", "conv_narrow", {Kernel::kFma, Window::kSame});
  last.served = {{35, 3, 32, 19}, {32, 3, 128, 1024}, {18, 3, 96, 33}, {16, 6, 8, 16}};
  last.small = {last.served[0]};
  last.tiles.n = {};
  add(first);
  add(last);
  const Case same = add(case_of("conv_3x3", "conv_3x3", {Kernel::kFma, Window::kSame}));
  add(case_of("conv_down", "conv_down", {Kernel::kFma, Window::kDown}));
  add(case_of("conv_3x3_residual", "conv_3x3", {Kernel::kFma, Window::kSame, true}));
  add(case_of("conv_up", "conv_3x3", {Kernel::kFma, Window::kUp}));
  add(case_of("conv_1x1", "conv_1x1", {Kernel::kFma, Window::kPoint}));

  add_control(cases, first, "f16_pixels", body_of({Kernel::kPicture, Window::kSame, false, true}));
  add_control(cases, same, "f16_input", body_of({Kernel::kFma, Window::kSame, false, true}));
}

void add_split_cases(Cases& cases, Kernel kernel, const std::string& function) {
  const auto add = [&](const char* form, const char* tile, Window window, bool adds) {
    cases.add(Where::kCuda, case_of(function + form, function + "<SplitTile<" + tile + "*", {kernel, window, adds}));
  };
  add("_3x3", "3u, 1u", Window::kSame, false);
  add("_3x3_residual", "3u, 1u", Window::kSame, true);
  add("_up", "3u, 1u", Window::kUp, false);
  add("_down", "3u, 2u", Window::kDown, false);
  add("_1x1_residual", "1u, 1u", Window::kPoint, true);
}

const sdk::contract::Register kCases([](Cases& cases) {
  add_fma_cases(cases);
  add_split_cases(cases, Kernel::kSplit, "split_conv");
  add_split_cases(cases, Kernel::kHopper, "hopper_split_conv");
});

}  // namespace
}  // namespace tf::idol::cuda
