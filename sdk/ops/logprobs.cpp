#include "sdk/ops/logprobs.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "sdk/ops/sample/sample.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk {

void Logprobs::plan(StepBuilder& build) {
  build.need_at_most("a vocabulary of", logits.width, kMaxVocab);
  if (!build.on_cuda()) return;
  build.name_kernel("logprobs", "survey_spans, pick_logprobs");
  spans = build.scratch.take<SpanSummary>(size_t{std::min(build.max_rows, kMaxRoundRows)} * kLogprobSpans);
}

namespace cpu {
namespace {

tf_row_logprobs logprobs_of(std::span<const float> logits, int32_t token) {
  tf_row_logprobs result{NAN, {}, {}};
  std::ranges::fill(result.tokens, -1);
  std::ranges::fill(result.values, -INFINITY);
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) return result;

  std::vector<int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::partial_sort_copy(
      ids, result.tokens, [&](int32_t a, int32_t b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; });
  const float top = logits[result.tokens[0]];
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - top);
  const auto logprob = [&, log_total = std::log(total)](int32_t id) {
    return static_cast<float>(std::max<double>(double{logits[id]} - top - log_total, -FLT_MAX));
  };
  for (size_t i = 0; i < TF_MAX_ALTERNATIVES && i < logits.size(); ++i) result.values[i] = logprob(result.tokens[i]);
  if (token >= 0 && std::cmp_less(token, logits.size())) result.chosen = logprob(token);
  return result;
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Logprobs& op) {
  queue.pool.for_each(pass.rows, kExpCost * op.logits.width,
                      [&](size_t row) { op.output[row] = logprobs_of(op.logits[row], op.tokens[row]); });
}

}  // namespace cpu
}  // namespace tf::sdk
