// One head over all pixels, its GEMMs made by cuBLASLt for a slice of the queries at a time.
#include <algorithm>
#include <cmath>

#include "plugins/idol/cuda/builder.h"
#include "plugins/idol/ops/bias.h"
#include "plugins/idol/ops/softmax.h"

namespace tf::idol::cuda {
namespace {

using sdk::cuda::Element;
using sdk::cuda::Matmul;
using sdk::cuda::MatmulShape;

constexpr uint32_t kSliceQueries = 4096;
// A sum over all keys would swallow its many small terms, so it is added to the result after this many.
constexpr uint32_t kChainKeys = 2048;

struct Slice {
  uint32_t first;
  uint32_t queries;
  uint32_t keys;
  uint32_t channels;

  uint32_t stride() const { return divide_up(keys, 8) * 8; }
  size_t scores() const { return size_t{queries} * stride(); }

  MatmulShape scoring(Element in, uint32_t terms) const {
    return {.rows = queries, .n = keys, .k = terms, .in = in, .out = Element::kF32, .y_stride = stride()};
  }
  Softmax softmax(float* scores) const {
    return {scores, queries, keys, stride(), static_cast<float>(1 / std::sqrt(channels))};
  }
};

std::vector<Slice> slices_of(Shape shape) {
  const auto keys = static_cast<uint32_t>(shape.size.pixels());
  std::vector<Slice> slices;
  for (uint32_t first = 0; first < keys; first += kSliceQueries) {
    slices.push_back({first, std::min(kSliceQueries, keys - first), keys, shape.channels});
  }
  return slices;
}

void multiply(Builder& build, Matmul op) {
  op.blas = build.memory.blas;
  const double multiply_adds = 1.0 * op.shape.rows * op.shape.n * op.shape.k;
  build.add_op(op.shape.in == Element::kF32 ? fma_cost(multiply_adds) : tensor_cost(multiply_adds), op);
}

// x W^T + bias, or with `transposed` its transpose. It is left in `to`, or added to `sum`.
void project(Builder& build, const Conv& conv, const Value& x, float* to, bool transposed = false,
             float* sum = nullptr) {
  const auto pixels = static_cast<uint32_t>(x.shape.size.pixels());
  const uint32_t rows = transposed ? conv.outputs : pixels;
  const uint32_t width = transposed ? pixels : conv.outputs;
  const float* left = x.floats();
  const float* right = build.weights(conv.weight);
  if (transposed) std::swap(left, right);
  multiply(build, {{rows, width, conv.inputs, Element::kF32, Element::kF32}, left, right, to});
  build.add_op(0, AddBias{to, rows, width, build.weights(conv.bias), transposed, sum, sum != nullptr ? sum : to});
}

// out = weights * values, whose transpose is given.
void mix(Builder& build, const Slice& slice, const float* weights, const float* values, float* out) {
  for (uint32_t key = 0; key < slice.keys; key += kChainKeys) {
    const MatmulShape shape{.rows = slice.queries,
                            .n = slice.channels,
                            .k = std::min(kChainKeys, slice.keys - key),
                            .in = Element::kF32,
                            .out = Element::kF32,
                            .x_stride = slice.stride(),
                            .w_stride = slice.keys};
    multiply(build,
             {.shape = shape, .x = weights + key, .w = values + key, .y = out, .addend = key == 0 ? nullptr : out});
  }
}

Value attend_fp32(Builder& build, const Attention& attention, const Value& x, Region spare) {
  const size_t count = x.shape.values();
  const Value normed = build.prepare(x, &attention.norm, Apply::kNorm, Form::kFloats, build.reuse(spare, count));
  float* queries = build.append(spare, count);
  float* keys = build.append(spare, count);
  float* values = build.append(spare, count);  // [channels, pixels]
  project(build, attention.query, normed, queries);
  project(build, attention.key, normed, keys);
  project(build, attention.value, normed, values, true);

  const Value& mixed = normed;  // whose place is free now
  for (const Slice& slice : slices_of(x.shape)) {
    const size_t first = size_t{slice.first} * slice.channels;
    float* scores = build.reuse(kHidden, slice.scores());
    multiply(build, {slice.scoring(Element::kF32, slice.channels), queries + first, keys, scores});
    build.add_op(0, slice.softmax(scores));
    mix(build, slice, scores, values, mixed.floats() + first);
  }
  project(build, attention.out, mixed, queries, false, x.floats());
  return {x.data, x.shape};
}

// Which bf16 term stands where in a row of several. The three products of a score are then one, the small ones first.
struct RowOfTerms {
  uint32_t count;
  uint32_t high;
  uint32_t low;

  Terms at(uint16_t* data, size_t channels) const {
    return {data + high * channels, data + low * channels, count == 3 ? data + 2 * channels : nullptr,
            count * channels};
  }
};

constexpr RowOfTerms kQueryTerms{3, 1, 0};
constexpr RowOfTerms kKeyTerms{3, 0, 1};
constexpr RowOfTerms kValueTerms{2, 0, 1};

// out = weights * values, without the product of the two low terms.
void mix(Builder& build, const Slice& slice, const Terms& weights, const Terms& values, float* out) {
  const auto add = [&](const uint16_t* x, const uint16_t* w, uint32_t keys, const float* addend) {
    const MatmulShape shape{.rows = slice.queries,
                            .n = slice.channels,
                            .k = keys,
                            .out = Element::kF32,
                            .w_is_k_by_n = true,
                            .x_stride = slice.stride(),
                            .w_stride = static_cast<uint32_t>(values.row_stride)};
    multiply(build, {.shape = shape, .x = x, .w = w, .y = out, .addend = addend});
  };
  add(weights.low, values.high, slice.keys, nullptr);
  add(weights.high, values.low, slice.keys, out);
  for (uint32_t key = 0; key < slice.keys; key += kChainKeys) {
    add(weights.high + key, values.high + key * values.row_stride, std::min(kChainKeys, slice.keys - key), out);
  }
}

Value attend_split(Builder& build, const Attention& attention, const Value& x, Region spare) {
  const uint32_t channels = x.shape.channels;
  const size_t count = x.shape.values();
  const Value normed = build.prepare(x, &attention.norm, Apply::kNorm, Form::kTerms, build.reuse(spare, count));
  const Value result{build.append(spare, count), x.shape};
  const auto project_to_terms = [&](const Conv& conv, RowOfTerms row) {
    auto* to = build.append<uint16_t>(spare, count * row.count);
    build.convolve(conv, normed, {.values = result.floats(), .summarised = false});
    build.add_op(memory_cost(x.bytes() + count * row.count * sizeof(uint16_t)),
                 ApplyNorm{.x = result.grouped(), .terms = row.at(to, channels)});
    return to;
  };
  const uint16_t* queries = project_to_terms(attention.query, kQueryTerms);
  const uint16_t* keys = project_to_terms(attention.key, kKeyTerms);
  const Terms values = kValueTerms.at(project_to_terms(attention.value, kValueTerms), channels);

  for (const Slice& slice : slices_of(x.shape)) {
    const size_t first = size_t{slice.first} * channels;
    Softmax softmax = slice.softmax(build.reuse(kHidden, slice.scores()));
    auto* weights = build.append<uint16_t>(kHidden, 2 * slice.scores());
    softmax.terms = {.high = weights, .low = weights + slice.scores(), .row_stride = slice.stride()};
    multiply(build, {slice.scoring(Element::kBf16, 3 * channels), queries + 3 * first, keys, softmax.scores});
    build.add_op(memory_cost(2 * slice.scores() * sizeof(float)), softmax);
    mix(build, slice, softmax.terms, values, result.floats() + first);
  }
  const Value mixed = build.prepare(result, nullptr, Apply::kCopy, Form::kTerms, normed.floats());
  return build.convolve(attention.out, mixed, {.values = x.floats(), .adds = true});
}

}  // namespace

Value attend(Builder& build, const Attention& attention, const Value& x, Region spare) {
  const bool split = build.form_for(attention.query) == Form::kTerms;
  return (split ? attend_split : attend_fp32)(build, attention, x, spare);
}

}  // namespace tf::idol::cuda
