#include "plugins/idol/cuda/builder.h"

#include <algorithm>
#include <cmath>

#include "plugins/idol/ops/conv/cuda.h"
#include "sdk/formats/floats.h"
#include "sdk/formats/loading.h"

namespace tf::idol::cuda {
namespace {

// A longer convolution is cut into bands, so that a turn can end inside it.
constexpr double kMostBandCost = 8;

ConvShape shape_of(const Conv& conv, Size input) {
  return {conv.window, input.height, input.width, conv.inputs, conv.outputs};
}

void require_kernel(const ConvShape& shape) {
  if (!shape.narrow() || shape.window == Window::kSame) return;
  throw sdk::Error(TF_UNSUPPORTED, "the CUDA target needs widths that are multiples of 4, not " +
                                       std::to_string(shape.outputs) + "; use --target cpu");
}

// How many bf16 values, of 8 significant bits each, add up to a weight exactly.
uint32_t bf16_terms(sdk::Format format, Weights weights) {
  if (weights == Weights::kRounded || format == sdk::Format::kBF16) return 1;
  return format == sdk::Format::kF16 ? 2 : 3;
}

// What the larger terms leave of each value. Rounded to bf16, it is this term.
std::vector<float> left_for_term(std::vector<float> values, uint32_t term) {
  for (float& value : values) {
    for (uint32_t larger = 0; larger < term; ++larger) value -= sdk::bf16_to_float(sdk::float_to_bf16(value));
  }
  return values;
}

}  // namespace

std::function<std::vector<float>()> Builder::reader(const sdk::Vector& tensor, bool is_last) const {
  return [&tensor, weights = weights_, device = is_last ? memory.releases_to : nullptr] {
    std::vector<float> values = values_of(tensor, weights);
    if (device != nullptr) sdk::release_stored(*device, tensor);
    return values;
  };
}

const float* Builder::weights(const sdk::Vector& tensor) {
  return upload<float>(memory.weights, tensor.size, reader(tensor));
}

Form Builder::form_for(const Conv& conv) const {
  return arithmetic_.split && shape_of(conv, {}).can_split() ? Form::kTerms : Form::kFloats;
}

const float* Builder::find_statistics(const Value& x, const Norm& norm) {
  const uint32_t groups = norm.groups;
  const uint32_t group_width = norm.channels / groups;
  const auto count = static_cast<float>(x.shape.size.pixels() * group_width);
  float* means = reuse(kGroups, size_t{2} * groups);
  float* scales = means + groups;
  if (x.summaries != nullptr) {
    add_op(0, MergeSummaries{x.summaries, groups, group_width * x.patches, count, kNormEpsilon, means, scales});
    return means;
  }
  const Grouped grouped = x.grouped(groups);
  const uint32_t terms = group_width * grouped.chunks();
  float* sums = reuse(kSums, size_t{groups} * terms);
  add_op(memory_cost(x.bytes()), ChunkSums{grouped, nullptr, sums});
  add_op(0, FinishSums{sums, groups, terms, count, 0, means});
  add_op(memory_cost(x.bytes()), ChunkSums{grouped, means, sums});
  add_op(0, FinishSums{sums, groups, terms, count, kNormEpsilon, scales});
  return means;
}

Value Builder::prepare(const Value& x, const Norm* norm, Apply apply, Form form, float* to) {
  require_kernel({.window = Window::kPoint, .outputs = x.shape.channels});
  ApplyNorm op{x.grouped()};
  if (norm != nullptr) {
    const float* means = find_statistics(x, *norm);
    op = {x.grouped(norm->groups), apply, means, means + norm->groups, weights(norm->gain), weights(norm->bias)};
  }
  if (form == Form::kTerms) {
    op.terms = conv_terms(to, op.x.pixels, op.x.channels);
  } else {
    op.values = to;
  }
  add_op(memory_cost(2 * x.bytes()), op);
  return {to, x.shape, form};
}

template <typename Op>
void Builder::add_in_bands(double cost, Op op) {
  const uint32_t height = op.shape.out_height();
  const uint32_t rows =
      divide_up(height, static_cast<uint32_t>(std::ceil(cost / kMostBandCost)) * kBandRows) * kBandRows;
  for (uint32_t first = 0; first < height; first += rows) {
    op.band = {first, std::min(rows, height - first)};
    add_op(cost * op.band.rows / height, op);
  }
}

Value Builder::convolve(const Conv& conv, const Value& x, Destination to) {
  const ConvShape shape = shape_of(conv, x.shape.size);
  require_kernel(shape);
  Value y{to.values, output_shape(conv, x.shape)};
  ConvOutput out{weights(conv.bias), to.adds ? to.values : nullptr, to.values};
  const double multiply_adds = static_cast<double>(y.shape.size.pixels()) * conv.weight.size;

  if (x.form != Form::kTerms) {
    const auto pack = [shape, read = reader(conv.weight)] { return pack_fma_weights(shape, read()); };
    const auto* picture = x.form == Form::kPicture ? static_cast<const uint8_t*>(x.data) : nullptr;
    const auto* packed = upload<float>(memory.weights, fma_weight_count(shape), pack);
    add_in_bands(fma_cost(multiply_adds), FmaConv{shape, x.floats(), picture, packed, out});
    return y;
  }
  // Tensor cores take bf16 weights, so wider ones need a pass for each term. The small ones come first.
  for (uint32_t term = bf16_terms(conv.weight.format, weights_); term-- > 0;) {
    const auto pack = [shape, term, read = reader(conv.weight, term == 0)] {
      return pack_split_weights(shape, left_for_term(read(), term));
    };
    const auto* packed = upload<uint16_t>(memory.weights, split_weight_count(shape), pack);
    SplitConv op{shape, static_cast<const uint16_t*>(x.data), packed, out, nullptr, arithmetic_.hopper};
    if (term > 0) {
      op.out.bias = upload<float>(memory.weights, conv.outputs, [] { return std::vector<float>(); });
    } else if (to.summarised) {
      y.patches = op.patches();
      y.summaries = op.summaries = reuse<Summary>(kSums, size_t{y.patches} * conv.outputs);
    }
    add_in_bands(tensor_cost(2 * multiply_adds), op);
    out.residual = to.values;
  }
  return y;
}

}  // namespace tf::idol::cuda
