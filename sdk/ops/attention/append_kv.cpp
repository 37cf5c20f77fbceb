#include "sdk/ops/attention/append_kv.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "sdk/formats/floats.h"
#include "sdk/ops/rms_norm.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk {

void AppendKv::plan(StepBuilder& build) const {
  if (into_ring() == (cache.head_dim != 0)) throw Error(TF_INTERNAL, "append_kv takes either a cache or a ring");
  if (frequencies != nullptr && (rotary_dim == 0 || rotary_dim % 2 != 0 || rotary_dim > head_dim())) {
    throw Error(TF_UNSUPPORTED, "RoPE cannot turn " + std::to_string(rotary_dim) + " values of a head of " +
                                    std::to_string(head_dim()));
  }
  // No attention kernel takes other heads, so this says what the user can act on.
  build.need_kernel(head_dim() % 2 == 0 && head_dim() <= cuda::kMaxHeadDim, "attention with head_dim", head_dim(),
                    "64, one for 128 and one for 256");
  if (build.on_cuda()) build.name_kernel("KV append", "append_kv");
}

namespace cpu {
namespace {

struct Rotation {
  float sine;
  float cosine;
};

void add_bias(std::span<float> row, const float* bias) {
  for (size_t i = 0; bias != nullptr && i < row.size(); ++i) row[i] += bias[i];
}

// The heads of `row` are `stride` apart.
void norm_and_turn(const AppendKv& op, std::span<float> row, size_t stride, const float* gain,
                   std::span<const Rotation> rotations) {
  for (size_t first = 0; first < row.size(); first += stride) {
    const std::span<float> head = row.subspan(first, op.head_dim());
    if (gain != nullptr) rms_norm(head, gain, op.epsilon, head);
    for (size_t i = 0; i < rotations.size(); ++i) {
      const auto [sine, cosine] = rotations[i];
      float& a = head[op.interleaved ? 2 * i : i];
      float& b = head[op.interleaved ? 2 * i + 1 : i + rotations.size()];
      const float turned = a * cosine - b * sine;
      b = a * sine + b * cosine;
      a = turned;
    }
  }
}

void store(const AppendKv& op, uint32_t lane, uint32_t position, std::span<const float> keys,
           std::span<const float> values) {
  if (op.into_ring()) {
    std::ranges::transform(keys, op.ring.rows.at(lane, position), float_to_bf16);
    std::ranges::transform(values, op.ring.rows.at(lane, position) + keys.size(), float_to_bf16);
    return;
  }
  const size_t dim = op.cache.head_dim;
  const size_t token = position % kPageTokens;
  for (uint32_t head = 0; head < op.cache.kv_heads; ++head) {
    uint16_t* page = op.cache.page(lane, position / kPageTokens, head);
    for (size_t i = 0; i < dim; ++i) {
      page[i * kPageTokens + token] = float_to_bf16(keys[head * dim + i]);
      page[(kPageTokens + token) * dim + i] = float_to_bf16(values[head * dim + i]);
    }
  }
}

}  // namespace

// On one thread, since neighbouring rows' keys share their cache lines. So in a ring the last row to come stays.
void run(const Queue& /*queue*/, const Pass& pass, const AppendKv& op) {
  std::vector<Rotation> rotations(op.turning_pairs());
  std::vector<float> keys(op.keys.width);
  std::vector<float> values(op.values.width);
  for (uint32_t row = 0; row < pass.rows; ++row) {
    const uint32_t position = pass.batch->position_of(row);
    for (size_t i = 0; i < rotations.size(); ++i) {
      // In fp32, a late position's angle would be off by a hundredth of a radian.
      const double angle = static_cast<double>(position) * op.frequencies[i];
      rotations[i] = {static_cast<float>(std::sin(angle)), static_cast<float>(std::cos(angle))};
    }
    if (op.queries) {
      add_bias(op.queries[row], op.query_bias);
      norm_and_turn(op, op.queries[row], op.query_stride(), op.query_gain, rotations);
    }
    std::ranges::copy(op.keys[row], keys.begin());
    std::ranges::copy(op.values[row], values.begin());
    add_bias(keys, op.key_bias);
    add_bias(values, op.value_bias);
    norm_and_turn(op, keys, op.head_dim(), op.key_gain, rotations);
    store(op, pass.batch->run_at(row).lane, position, keys, values);
  }
}

}  // namespace cpu
}  // namespace tf::sdk
