#include "plugins/radio/cuda/weights.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "sdk/cuda/staging.h"
#include "sdk/formats/floats.h"
#include "sdk/formats/loading.h"

namespace tf::radio::cuda {
namespace {

struct Loading {
  sdk::StepBuilder& build;
  const tf_device* device;
};

// Row r is multiplied by scales[r], if there are any, before it is rounded.
void round_rows(const sdk::Matrix& matrix, uint32_t first, uint32_t rows, const sdk::Vector& scales, uint16_t* out) {
  const size_t row_bytes = matrix.cols * sizeof(uint16_t);
  if (matrix.format == sdk::Format::kBF16 && scales.size == 0 && matrix.scale() == 1) {
    std::memcpy(out, matrix.data + first * row_bytes, rows * row_bytes);
    return;
  }
  const std::vector<float> factors = scales.size != 0 ? scales.values() : std::vector(matrix.rows, 1.0F);
  std::vector<float> values(matrix.cols);
  for (uint32_t row = first; row < first + rows; ++row) {
    sdk::decode_row(matrix, row, values.data());
    for (const float value : values) *out++ = sdk::float_to_bf16(value * factors[row]);
  }
}

// In pieces that fit the staging buffer, so that one is made while the last is copied.
void add_uploads(const Loading& load, const sdk::Matrix& matrix, const sdk::Vector& scales, uint16_t* to) {
  const size_t row_bytes = matrix.cols * sizeof(uint16_t);
  const auto piece_rows = static_cast<uint32_t>(sdk::cuda::Staging::kPieceBytes / row_bytes);
  for (uint32_t first = 0; first < matrix.rows; first += piece_rows) {
    const uint32_t rows = std::min(piece_rows, matrix.rows - first);
    load.build.uploads.push_back(
        {to + size_t{first} * matrix.cols, rows * row_bytes, [=, device = load.device](void* host) {
           round_rows(matrix, first, rows, scales, static_cast<uint16_t*>(host));
           const size_t stored = sdk::row_bytes(matrix.format, matrix.cols);
           sdk::release_stored(*device, {matrix.data + first * stored, rows * stored});
         }});
  }
}

// An absent vector is zeros.
void add_upload(const Loading& load, const sdk::Vector& vector, uint32_t size, const sdk::Vector& scales,
                uint16_t* to) {
  load.build.uploads.push_back(
      {to, size * sizeof(uint16_t), [=, device = load.device](void* host) {
         const std::vector<float> values = vector.size != 0 ? vector.values() : std::vector<float>(size);
         // As a column, so that each value meets its own scale.
         const auto* data = reinterpret_cast<const std::byte*>(values.data());
         round_rows({{}, sdk::Format::kF32, size, 1, data}, 0, size, scales, static_cast<uint16_t*>(host));
         sdk::release_stored(*device, vector);
         sdk::release_stored(*device, scales);
       }});
}

const uint16_t* place(const Loading& load, const sdk::Vector& vector) {
  auto* to = load.build.lasting.take<uint16_t>(vector.size);
  add_upload(load, vector, vector.size, {}, to);
  return to;
}

Weights::Norm place(const Loading& load, const LayerNorm& norm) {
  return {place(load, norm.gain), place(load, norm.bias)};
}

// The parts' outputs stand side by side.
LinearWeights place(const Loading& load, std::span<const Linear> parts, const sdk::Vector& scales = {}) {
  const uint32_t inputs = parts.front().weight.cols;
  uint32_t outputs = 0;
  for (const Linear& part : parts) outputs += part.weight.rows;
  const bool biased = std::ranges::any_of(parts, [](const Linear& part) { return part.bias.size != 0; });
  auto* weight = load.build.lasting.take<uint16_t>(size_t{outputs} * inputs);
  size_t first = 0;
  for (const Linear& part : parts) {
    add_uploads(load, part.weight, scales, weight + std::exchange(first, first + part.weight.rows) * inputs);
  }
  if (!biased) return {weight, nullptr, outputs, inputs};
  auto* bias = load.build.lasting.take<uint16_t>(outputs);
  first = 0;
  for (const Linear& part : parts) {
    add_upload(load, part.bias, part.weight.rows, scales, bias + std::exchange(first, first + part.weight.rows));
  }
  return {weight, bias, outputs, inputs};
}

LinearWeights place(const Loading& load, const sdk::Matrix& matrix) {
  return place(load, std::array{Linear{matrix, {}}});
}

}  // namespace

Weights place_weights(sdk::StepBuilder& build, const Tower& tower, const tf_device* device) {
  const Loading load{build, device};
  Weights weights;
  weights.embedder = place(load, tower.embedder);
  if (tower.video_embedder) weights.video_embedder = place(load, *tower.video_embedder);
  weights.positions = place(load, tower.positions).weight;
  weights.prefix = place(load, tower.prefix).weight;
  for (const Block& block : tower.blocks) {
    weights.blocks.push_back({place(load, block.norm1), place(load, block.qkv),
                              place(load, {&block.projection, 1}, block.attention_scale), place(load, block.norm2),
                              place(load, {&block.up, 1}), place(load, {&block.down, 1}, block.mlp_scale)});
  }
  if (tower.final_norm) weights.final_norm = place(load, *tower.final_norm);
  if (tower.projector) {
    weights.projector_gain = place(load, tower.projector->gain);
    weights.projector_up = place(load, tower.projector->up);
    weights.projector_down = place(load, tower.projector->down);
  }
  return weights;
}

}  // namespace tf::radio::cuda
