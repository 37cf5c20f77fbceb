// One head over all pixels, its products made by cuBLASLt for a slice of the queries at a time.
#include <algorithm>
#include <cmath>

#include "plugins/idol/cuda/builder.h"
#include "plugins/idol/ops/bias/cuda.h"
#include "plugins/idol/ops/softmax/cuda.h"

namespace tf::idol::cuda {
namespace {

using sdk::cuda::Element;
using sdk::cuda::MatmulShape;

constexpr uint32_t kSliceQueries = 4096;
// A sum over all keys would swallow its many small terms, so it is added to the result after this many.
constexpr uint32_t kChainKeys = 2048;
constexpr Place kScores{Region::kHidden};

struct Slice {
  uint32_t first;
  uint32_t queries;
  uint32_t keys;
  uint32_t channels;

  uint32_t stride() const { return divide_up(keys, 8) * 8; }
  size_t score_bytes() const { return size_t{queries} * stride() * sizeof(float); }
  double multiply_adds() const { return 1.0 * queries * keys * channels; }

  MatmulShape scoring(Element in, uint32_t terms) const {
    return {.rows = queries, .n = keys, .k = terms, .in = in, .out = Element::kF32, .y_stride = stride()};
  }
  Softmax softmax(const Machine& m) const {
    return {m.at(kScores), queries, keys, stride(), static_cast<float>(1 / std::sqrt(channels))};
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

// x W^T + bias, or with `transposed` its transpose. It is left in `to`, or added to `sum`.
void project(Builder& builder, const Conv& conv, const Value& x, Place to, bool transposed = false,
             std::optional<Place> sum = {}) {
  builder.use(conv.weight);
  builder.use(conv.bias);
  builder.reserve(to, x.bytes());
  const auto pixels = static_cast<uint32_t>(x.shape.size.pixels());
  const uint32_t rows = transposed ? conv.outputs : pixels;
  const uint32_t width = transposed ? pixels : conv.outputs;
  builder.add(fma_cost(1.0 * pixels * conv.weight.size), [=, &conv](const Machine& m) {
    const float* left = m.at(x.place);
    const float* right = m.weights.of(&conv.weight);
    if (transposed) std::swap(left, right);
    m.blas.run(m.queue, {{rows, width, conv.inputs, Element::kF32, Element::kF32}, left, right, m.at(to)});
    run(m.queue, AddBias{m.at(to), rows, width, m.weights.of(&conv.bias), transposed, sum ? m.at(*sum) : nullptr,
                         m.at(sum.value_or(to))});
  });
}

// out = weights * values, whose transpose is given.
void mix(const Machine& m, const Slice& slice, const float* weights, const float* values, float* out) {
  for (uint32_t key = 0; key < slice.keys; key += kChainKeys) {
    const MatmulShape shape{.rows = slice.queries,
                            .n = slice.channels,
                            .k = std::min(kChainKeys, slice.keys - key),
                            .in = Element::kF32,
                            .out = Element::kF32,
                            .x_stride = slice.stride(),
                            .w_stride = slice.keys};
    m.blas.run(m.queue,
               {.shape = shape, .x = weights + key, .w = values + key, .y = out, .addend = key == 0 ? nullptr : out});
  }
}

Value attend_fp32(Builder& builder, const Attention& attention, const Value& x, Place spare) {
  const Value normed = builder.prepare(x, &attention.norm, Apply::kNorm, Form::kFloats, spare);
  const Place queries = spare + x.bytes();
  const Place keys = queries + x.bytes();
  const Place values = keys + x.bytes();  // [channels, pixels]
  project(builder, attention.query, normed, queries);
  project(builder, attention.key, normed, keys);
  project(builder, attention.value, normed, values, true);

  const Value& mixed = normed;  // whose place is free now
  for (const Slice& slice : slices_of(x.shape)) {
    const size_t first = size_t{slice.first} * slice.channels;
    builder.reserve(kScores, slice.score_bytes());
    builder.add(fma_cost(slice.multiply_adds()), [=](const Machine& m) {
      m.blas.run(m.queue,
                 {slice.scoring(Element::kF32, slice.channels), m.at(queries) + first, m.at(keys), m.at(kScores)});
      run(m.queue, slice.softmax(m));
    });
    builder.add(fma_cost(slice.multiply_adds()),
                [=](const Machine& m) { mix(m, slice, m.at(kScores), m.at(values), m.at(mixed.place) + first); });
  }
  project(builder, attention.out, mixed, queries, false, x.place);
  return {x.place, x.shape};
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
void mix(const Machine& m, const Slice& slice, const Terms& weights, const Terms& values, float* out) {
  const auto multiply = [&](const uint16_t* x, const uint16_t* w, uint32_t keys, const float* addend) {
    const MatmulShape shape{.rows = slice.queries,
                            .n = slice.channels,
                            .k = keys,
                            .out = Element::kF32,
                            .w_is_k_by_n = true,
                            .x_stride = slice.stride(),
                            .w_stride = static_cast<uint32_t>(values.row_stride)};
    m.blas.run(m.queue, {.shape = shape, .x = x, .w = w, .y = out, .addend = addend});
  };
  multiply(weights.low, values.high, slice.keys, nullptr);
  multiply(weights.high, values.low, slice.keys, out);
  for (uint32_t key = 0; key < slice.keys; key += kChainKeys) {
    multiply(weights.high + key, values.high + key * values.row_stride, std::min(kChainKeys, slice.keys - key), out);
  }
}

Value attend_split(Builder& builder, const Attention& attention, const Value& x, Place spare) {
  const uint32_t channels = x.shape.channels;
  const Value normed = builder.prepare(x, &attention.norm, Apply::kNorm, Form::kTerms, spare);
  const Value floats{spare + x.bytes(), x.shape};
  Place next = floats.place + x.bytes();
  const auto project_to_terms = [&](const Conv& conv, RowOfTerms row) {
    const size_t bytes = x.shape.values() * row.count * sizeof(uint16_t);
    const Place to = std::exchange(next, next + bytes);
    builder.reserve(to, bytes);
    builder.convolve(conv, normed, Form::kTerms, {.place = floats.place, .summarised = false});
    builder.add(memory_cost(x.bytes() + bytes), [=](const Machine& m) {
      run(m.queue, ApplyNorm{.x = floats.grouped(m), .terms = row.at(m.at<uint16_t>(to), channels)});
    });
    return to;
  };
  const Place queries = project_to_terms(attention.query, kQueryTerms);
  const Place keys = project_to_terms(attention.key, kKeyTerms);
  const Place values = project_to_terms(attention.value, kValueTerms);

  for (const Slice& slice : slices_of(x.shape)) {
    const size_t first = size_t{slice.first} * channels;
    const Place high = kScores + slice.score_bytes();
    const Place low = high + slice.score_bytes() / 2;
    builder.reserve(high, slice.score_bytes());
    builder.add(tensor_cost(6 * slice.multiply_adds()) + memory_cost(2 * slice.score_bytes()), [=](const Machine& m) {
      m.blas.run(m.queue, {slice.scoring(Element::kBf16, 3 * channels), m.at<uint16_t>(queries) + 3 * first, m.at(keys),
                           m.at(kScores)});
      Softmax softmax = slice.softmax(m);
      softmax.terms = {.high = m.at<uint16_t>(high), .low = m.at<uint16_t>(low), .row_stride = slice.stride()};
      run(m.queue, softmax);
      mix(m, slice, softmax.terms, kValueTerms.at(m.at<uint16_t>(values), channels), m.at(floats.place) + first);
    });
  }
  const Value mixed = builder.prepare(floats, nullptr, Apply::kCopy, Form::kTerms, spare);
  return builder.convolve(attention.out, mixed, Form::kTerms, {.place = x.place, .adds = true});
}

}  // namespace

Value attend(Builder& builder, const Attention& attention, const Value& x, Place spare) {
  const bool split = builder.form_for(attention.query) == Form::kTerms;
  return (split ? attend_split : attend_fp32)(builder, attention, x, spare);
}

}  // namespace tf::idol::cuda
