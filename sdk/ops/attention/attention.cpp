#include "sdk/ops/attention/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "sdk/cpu/simd.h"
#include "sdk/formats/floats.h"
#include "sdk/ops/attention/online_softmax.h"
#include "sdk/ops/linear/cpu.h"
#include "sdk/program/step_builder.h"

// Highway compiles this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sdk/ops/attention/attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tf::sdk::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;

template <size_t kVectors>
void add_columns(std::span<const float> weights, const uint16_t* rows, size_t stride, float* sums) {
  const Floats d;
  const hn::Rebind<uint16_t, Floats> halves;
  const hn::Rebind<uint32_t, Floats> words;
  const size_t lanes = hn::Lanes(d);
  hn::Vec<Floats> total[kVectors];
  TF_UNROLL
  for (size_t v = 0; v < kVectors; ++v) total[v] = hn::LoadU(d, sums + v * lanes);
  for (const float weight : weights) {
    TF_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      const auto bits = hn::ShiftLeft<16>(hn::PromoteTo(words, hn::LoadU(halves, rows + v * lanes)));
      total[v] = hn::MulAdd(hn::Set(d, weight), hn::BitCast(d, bits), total[v]);
    }
    rows += stride;
  }
  TF_UNROLL
  for (size_t v = 0; v < kVectors; ++v) hn::StoreU(total[v], d, sums + v * lanes);
}

// sums[j] += weights[i] * rows[i * stride + j], in the order of i.
void add_weighted_rows(std::span<const float> weights, const uint16_t* rows, size_t stride, std::span<float> sums) {
  const size_t lanes = hn::Lanes(Floats());
  size_t j = 0;
  for (; j + 8 * lanes <= sums.size(); j += 8 * lanes) add_columns<8>(weights, rows + j, stride, &sums[j]);
  for (; j + 4 * lanes <= sums.size(); j += 4 * lanes) add_columns<4>(weights, rows + j, stride, &sums[j]);
  for (; j + lanes <= sums.size(); j += lanes) add_columns<1>(weights, rows + j, stride, &sums[j]);
  for (size_t i = 0; j < sums.size() && i < weights.size(); ++i) {
    for (size_t k = j; k < sums.size(); ++k) sums[k] += weights[i] * bf16_to_float(rows[i * stride + k]);
  }
}

}  // namespace tf::sdk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf::sdk {

void Attend::plan(StepBuilder& build) {
  if (!std::isfinite(scale) || scale <= 0) throw Error(TF_UNSUPPORTED, "attention's scale must be a positive number");
  const uint32_t dim = cache.head_dim;
  build.need_kernel(dim == 64 || dim == 128 || dim == 256, "attention with head_dim", dim,
                    "64, one for 128 and one for 256");
  if (!build.on_cuda()) {
    build.name_kernel("attention", std::string("online softmax by page (") + cpu::simd_name() + ")");
    return;
  }
  build.name_kernel("prompt attention", "attend_prompt (mma.sync)");
  build.name_kernel("decode attention", "attend_split (mma.sync), merge_splits");
  const size_t rows = std::min(build.max_rows, kMaxRoundRows);
  splits = build.scratch.take<float>(rows * heads() * cuda::kMaxKeySplits * cuda::split_floats(dim));
}

namespace cpu {

HWY_EXPORT(add_weighted_rows);

namespace {

// One page at a time, so where the keys are cut follows from the row's position alone.
void attend_head(const Attend& op, uint32_t lane, uint32_t position, uint32_t row, uint32_t head) {
  const auto add_rows = HWY_DYNAMIC_DISPATCH(add_weighted_rows);
  const size_t dim = op.cache.head_dim;
  const float* query = op.query(row, head);
  const std::span<float> sums = op.output[row].subspan(head * dim, dim);
  std::ranges::fill(sums, 0.0F);
  OnlineSoftmax softmax;
  for (uint32_t key = op.oldest_key(position); key <= position; key += kPageTokens - key % kPageTokens) {
    const uint16_t* page = op.cache.page(lane, key / kPageTokens, head / op.group_size());
    const uint32_t token = key % kPageTokens;
    std::array<float, kPageTokens> storage{};
    const std::span<float> scores(storage.data(), std::min(kPageTokens - token, position + 1 - key));
    add_rows({query, dim}, page + token, kPageTokens, scores);
    softmax.weigh(scores, op.scale, sums);
    add_rows(scores, page + (kPageTokens + token) * dim, dim, sums);
  }
  for (float& sum : sums) sum /= softmax.total;
  for (size_t i = 0; op.gated && i < dim; ++i) sums[i] /= 1 + std::exp(-query[dim + i]);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Attend& op) {
  for (const BatchRun& run : std::span(pass.batch->runs, pass.batch->run_count)) {
    const uint32_t end = run.position + run.rows;
    const size_t head_cost = (end - op.oldest_key(run.position)) * (size_t{2} * op.cache.head_dim + kExpCost);
    // Neighbouring tasks share a KV head, and find it in the cache.
    queue.pool.for_each(size_t{op.heads()} * run.rows, head_cost, [&](size_t task) {
      const auto i = static_cast<uint32_t>(task % run.rows);
      attend_head(op, run.lane, run.position + i, run.first_row + i, static_cast<uint32_t>(task / run.rows));
    });
  }
}

}  // namespace cpu
}  // namespace tf::sdk
#endif
