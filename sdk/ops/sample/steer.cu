#include <algorithm>

#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/sample/cuda_steer.h"
#include "sdk/ops/sample/sample.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 256;
constexpr uint32_t kBlockWords = 64;
constexpr uint32_t kPartRows = 128;

// As much of a Steer as one launch takes.
struct SteerPart {
  Rows logits;
  const uint32_t* words;
  SteeredRow rows[kPartRows];
};
static_assert(sizeof(SteerPart) <= 4096);

// The product must be rounded, and nvcc would fuse it with the sum.
__device__ inline float steered(float logit, float penalty, float bias) {
  return __fadd_rn(logit > 0 ? __fdiv_rn(logit, penalty) : __fmul_rn(logit, penalty), bias);
}

// A block fetches its part of the mask at once, as each read of host memory takes microseconds.
__global__ void __launch_bounds__(kThreads) steer_logits(const __grid_constant__ SteerPart op) {
  __shared__ uint32_t mask[kBlockWords];
  const SteeredRow row = op.rows[blockIdx.y];
  const uint32_t* words = op.words + row.first_word;
  float* logits = op.logits.row(row.row);
  const uint32_t first_word = blockIdx.x * kBlockWords;
  wait_for_inputs();
  if (threadIdx.x < kBlockWords) {
    mask[threadIdx.x] = first_word + threadIdx.x < row.mask_words ? words[first_word + threadIdx.x] : ~0U;
  }
  const uint32_t* list = words + row.mask_words;
  for (uint32_t i = blockIdx.x * kThreads + threadIdx.x; i < row.count; i += gridDim.x * kThreads) {
    float& logit = logits[list[i]];
    logit = steered(logit, __uint_as_float(list[row.count + i]), __uint_as_float(list[2 * row.count + i]));
  }
  __syncthreads();
#pragma unroll
  for (uint32_t step = 0; step < kBlockWords * 32 / kThreads; ++step) {
    const uint32_t bit = step * kThreads + threadIdx.x;
    const uint32_t id = first_word * 32 + bit;
    if (id < op.logits.width && (mask[bit / 32] >> bit % 32 & 1) == 0 && isfinite(logits[id])) {
      logits[id] = __uint_as_float(kBarredLogit);
    }
  }
}

}  // namespace

void run(const Queue& queue, const Steer& op) {
  for (uint32_t first = 0; first < op.count; first += kPartRows) {
    const uint32_t count = std::min(kPartRows, op.count - first);
    SteerPart part{op.logits, op.words, {}};
    std::copy_n(op.rows + first, count, part.rows);
    launch<steer_logits, kThreads>(queue, {divide_up(op.logits.width, kBlockWords * 32), count}, part);
  }
}

}  // namespace tf::sdk::cuda
