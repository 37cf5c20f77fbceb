#pragma once

#include <cstdint>

#include "abi/generate.h"
#include "sdk/program/op.h"

namespace tf::sdk {

// CUDA's kernels cut a row into at most this many spans of ids, and sum each up.
inline constexpr uint32_t kLogprobSpans = 1024;

struct alignas(16) SpanSummary {
  unsigned long long best;  // its likeliest token's logit and id
  float mass;               // the sum of exp(logit - that logit)
};

// The log-softmax of each row, at one given token and at the likeliest. A value is finite even where its probability
// underflows, but for the minus infinity that goes with a token of -1. A row with a logit that is not finite has only
// such tokens. It takes up to a round's rows, in either role, and reads no Batch.
struct Logprobs {
  static constexpr const char* kName = "logprobs";

  Rows logits{};
  const int32_t* tokens = nullptr;    // [rows]; one that is not in the vocabulary, such as -1, gives a NaN `chosen`
  tf_row_logprobs* output = nullptr;  // [rows]; only written, so it may lie in pinned memory
  SpanSummary* spans = nullptr;       // plan() takes it on CUDA: [a round's rows, kLogprobSpans]

  void plan(StepBuilder& build);
};

namespace cpu {
void run(const Queue& queue, const Pass& pass, const Logprobs& op);
}
namespace cuda {
void run(const Queue& queue, const Pass& pass, const Logprobs& op);
}

}  // namespace tf::sdk
