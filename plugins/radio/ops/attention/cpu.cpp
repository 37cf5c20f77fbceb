// Each query has a lane of its own, so the softmax needs no sum across lanes, and keys and values are read in place.
#include "plugins/radio/ops/attention/cpu.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "sdk/cpu/simd.h"

// Highway compiles this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/radio/ops/attention/cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// This one needs highway.h before it.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace tf::radio::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using sdk::cpu::RowSpan;
using Floats = hn::CappedTag<float, kAttentionQueries>;

constexpr size_t kLanes = hn::MaxLanes(Floats());
constexpr size_t kVectors = kAttentionQueries / kLanes;
constexpr size_t kLinesAtOnce = std::max<size_t>(1, 8 / kVectors);  // eight sums hide a multiply-add's latency
constexpr size_t kKeyBlock = 64;

// One value for each query.
struct alignas(64) Line {
  float lanes[kAttentionQueries];
};

// out[i] += the sum over k of factors[i * out_step + k * in_step] * in[k].
void add_products(const float* factors, size_t out_step, size_t in_step, std::span<const Line> in,
                  std::span<Line> out) {
  const Floats d;
  for (size_t first = 0; first < out.size(); first += kLinesAtOnce) {
    size_t lines[kLinesAtOnce];  // a short group repeats its last line
    hn::Vec<Floats> sums[kLinesAtOnce][kVectors];
    TF_UNROLL
    for (size_t i = 0; i < kLinesAtOnce; ++i) {
      lines[i] = std::min(first + i, out.size() - 1);
      TF_UNROLL
      for (size_t v = 0; v < kVectors; ++v) sums[i][v] = hn::Load(d, out[lines[i]].lanes + v * kLanes);
    }
    for (size_t k = 0; k < in.size(); ++k) {
      TF_UNROLL
      for (size_t i = 0; i < kLinesAtOnce; ++i) {
        const auto factor = hn::Set(d, factors[lines[i] * out_step + k * in_step]);
        TF_UNROLL
        for (size_t v = 0; v < kVectors; ++v) {
          sums[i][v] = hn::MulAdd(factor, hn::Load(d, in[k].lanes + v * kLanes), sums[i][v]);
        }
      }
    }
    TF_UNROLL
    for (size_t i = 0; i < kLinesAtOnce; ++i) {
      TF_UNROLL
      for (size_t v = 0; v < kVectors; ++v) hn::Store(sums[i][v], d, out[lines[i]].lanes + v * kLanes);
    }
  }
}

// For x of 0 or less. Highway's own turns a NaN into 0.
HWY_INLINE hn::Vec<Floats> exp_or_nan(hn::Vec<Floats> x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(Floats(), x));
}

// A running softmax: turns a block's scores into weights, and rescales what earlier blocks gave.
void weigh(float scale, std::span<Line> scores, Line& tops, Line& totals, std::span<Line> sums) {
  const Floats d;
  const auto factor = hn::Set(d, scale);
  for (size_t at = 0; at < kAttentionQueries; at += kLanes) {
    const auto old_top = hn::Load(d, tops.lanes + at);
    auto top = old_top;
    for (const Line& score : scores) top = hn::Max(top, hn::Load(d, score.lanes + at));
    auto total = hn::Zero(d);
    for (Line& score : scores) {
      const auto weight = exp_or_nan(hn::Mul(hn::Sub(hn::Load(d, score.lanes + at), top), factor));
      hn::Store(weight, d, score.lanes + at);
      total = hn::Add(total, weight);
    }
    const auto shrink = exp_or_nan(hn::Mul(hn::Sub(old_top, top), factor));
    for (Line& sum : sums) hn::Store(hn::Mul(hn::Load(d, sum.lanes + at), shrink), d, sum.lanes + at);
    hn::Store(hn::MulAdd(hn::Load(d, totals.lanes + at), shrink, total), d, totals.lanes + at);
    hn::Store(top, d, tops.lanes + at);
  }
}

// For at most kAttentionQueries queries.
void attend(RowSpan queries, RowSpan keys, RowSpan values, RowSpan out) {
  const size_t width = queries.width;
  const float scale = 1 / std::sqrt(static_cast<float>(width));
  Line transposed[kMaxHeadWidth];
  Line sums[kMaxHeadWidth];
  for (size_t i = 0; i < width; ++i) {
    transposed[i] = sums[i] = {};
    for (size_t query = 0; query < queries.count; ++query) transposed[i].lanes[query] = queries[query][i];
  }
  Line tops;
  Line totals{};
  std::fill_n(tops.lanes, kAttentionQueries, std::numeric_limits<float>::lowest());
  for (size_t first = 0; first < keys.count; first += kKeyBlock) {
    Line storage[kKeyBlock] = {};
    const std::span<Line> scores(storage, std::min(kKeyBlock, keys.count - first));
    add_products(keys[first].data(), keys.stride, 1, {transposed, width}, scores);
    weigh(scale, scores, tops, totals, {sums, width});
    add_products(values[first].data(), 1, values.stride, scores, {sums, width});
  }
  for (size_t query = 0; query < queries.count; ++query) {
    for (size_t i = 0; i < width; ++i) out[query][i] = sums[i].lanes[query] / totals.lanes[query];
  }
}

}  // namespace tf::radio::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf::radio::cpu {

HWY_EXPORT(attend);

void attention(sdk::cpu::RowSpan queries, sdk::cpu::RowSpan keys, sdk::cpu::RowSpan values, sdk::cpu::RowSpan out) {
  for (size_t first = 0; first < queries.count; first += kAttentionQueries) {
    const size_t count = std::min(kAttentionQueries, queries.count - first);
    HWY_DYNAMIC_DISPATCH(attend)(queries.slice(first, count), keys, values, out.slice(first, count));
  }
}

}  // namespace tf::radio::cpu
#endif
