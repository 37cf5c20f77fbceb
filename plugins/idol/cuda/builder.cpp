#include "plugins/idol/cuda/builder.h"

#include <algorithm>
#include <cmath>

#include "plugins/idol/ops/conv/cuda.h"

namespace tf::idol::cuda {
namespace {

// A longer convolution is cut into bands, so that a step can end inside it.
constexpr double kMostBandCost = 8;
constexpr Place kSums{Region::kSums};
constexpr Place kMeans{Region::kGroups};

Place scales_of(const Norm& norm) { return kMeans + norm.groups * sizeof(float); }

ConvShape shape_of(const Conv& conv, Size input) {
  return {conv.window, input.height, input.width, conv.inputs, conv.outputs};
}

void require_kernel(const ConvShape& shape) {
  if (!shape.narrow() || shape.window == Window::kSame) return;
  throw sdk::Error(TF_UNSUPPORTED, "the CUDA target needs widths that are multiples of 4, not " +
                                       std::to_string(shape.outputs) + "; use --target cpu");
}

}  // namespace

void Builder::reserve(Place place, size_t bytes) {
  size_t& most = program_.region_bytes[static_cast<size_t>(place.region)];
  most = std::max(most, aligned(place.offset + bytes));
}

void Builder::use(const sdk::Vector& tensor) {
  use<float>(&tensor, tensor.size, [&tensor] { return rounded_values(tensor); });
}

Form Builder::form_for(const Conv& conv) const {
  return arithmetic_.split && shape_of(conv, {}).can_split() ? Form::kTerms : Form::kFloats;
}

void Builder::find_statistics(const Value& x, const Norm& norm) {
  const uint32_t groups = norm.groups;
  const uint32_t group_width = norm.channels / groups;
  const auto count = static_cast<float>(x.shape.size.pixels() * group_width);
  const Place scales = scales_of(norm);
  reserve(scales, groups * sizeof(float));
  if (x.summaries != 0) {
    return add(0, [=](const Machine& m) {
      run(m.queue, MergeSummaries{m.at<Summary>(kSums), groups, group_width * x.summaries, count, kNormEpsilon,
                                  m.at(kMeans), m.at(scales)});
    });
  }
  const uint32_t chunks = divide_up(x.shape.size.pixels(), kChunkPixels);
  reserve(kSums, size_t{chunks} * norm.channels * sizeof(float));
  add(memory_cost(2 * x.bytes()), [=](const Machine& m) {
    run(m.queue, ChunkSums{x.grouped(m, groups), nullptr, m.at(kSums)});
    run(m.queue, FinishSums{m.at(kSums), groups, group_width * chunks, count, 0, m.at(kMeans)});
    run(m.queue, ChunkSums{x.grouped(m, groups), m.at(kMeans), m.at(kSums)});
    run(m.queue, FinishSums{m.at(kSums), groups, group_width * chunks, count, kNormEpsilon, m.at(scales)});
  });
}

Value Builder::prepare(const Value& x, const Norm* norm, Apply apply, Form form, Place to) {
  require_kernel({.window = Window::kPoint, .outputs = x.shape.channels});
  if (norm != nullptr) {
    use(norm->gain);
    use(norm->bias);
    find_statistics(x, *norm);
  }
  reserve(to, x.bytes());
  add(memory_cost(2 * x.bytes()), [=](const Machine& m) {
    ApplyNorm op{x.grouped(m)};
    if (norm != nullptr) {
      op = {x.grouped(m, norm->groups), apply, m.at(kMeans), m.at(scales_of(*norm)), m.weights.of(&norm->gain),
            m.weights.of(&norm->bias)};
    }
    if (form == Form::kTerms) {
      op.terms = conv_terms(m.at(to), op.x.pixels, op.x.channels);
    } else {
      op.values = m.at(to);
    }
    run(m.queue, op);
  });
  return {to, x.shape};
}

Value Builder::convolve(const Conv& conv, const Value& x, Form form, Destination to) {
  const ConvShape shape = shape_of(conv, x.shape.size);
  require_kernel(shape);
  const bool hopper = arithmetic_.hopper;
  Value y{to.place, {size_after(conv.window, x.shape.size), conv.outputs}};
  reserve(y.place, y.bytes());
  use(conv.bias);
  if (form == Form::kTerms) {
    use<uint16_t>(&conv.weight, split_weight_count(shape),
                  [shape, &conv] { return pack_split_weights(shape, rounded_values(conv.weight)); });
    if (to.summarised) y.summaries = SplitConv{.shape = shape, .hopper = hopper}.patches();
    reserve(kSums, size_t{y.summaries} * conv.outputs * sizeof(Summary));
  } else {
    use<float>(&conv.weight, fma_weight_count(shape),
               [shape, &conv] { return pack_fma_weights(shape, rounded_values(conv.weight)); });
  }

  const auto launch = [=, &conv](const Machine& m, Band band) {
    const ConvOutput out{m.weights.of(&conv.bias), to.adds ? m.at(y.place) : nullptr, m.at(y.place)};
    if (form == Form::kTerms) {
      Summary* summaries = to.summarised ? m.at<Summary>(kSums) : nullptr;
      const auto* weights = m.weights.of<uint16_t>(&conv.weight);
      return run(m.queue, SplitConv{shape, m.at<uint16_t>(x.place), weights, out, summaries, hopper}, band);
    }
    const uint8_t* picture = form == Form::kPicture ? m.at<uint8_t>(x.place) : nullptr;
    run(m.queue, FmaConv{shape, m.at(x.place), picture, m.weights.of(&conv.weight), out}, band);
  };
  const double multiply_adds = static_cast<double>(y.shape.size.pixels()) * conv.weight.size;
  const double cost = form == Form::kTerms ? tensor_cost(2 * multiply_adds) : fma_cost(multiply_adds);
  const uint32_t height = shape.out_height();
  const uint32_t rows =
      divide_up(height, static_cast<uint32_t>(std::ceil(cost / kMostBandCost)) * kBandRows) * kBandRows;
  for (uint32_t first = 0; first < height; first += rows) {
    const Band band{first, std::min(rows, height - first)};
    add(cost * band.rows / height, [launch, band](const Machine& m) { launch(m, band); });
  }
  return y;
}

}  // namespace tf::idol::cuda
