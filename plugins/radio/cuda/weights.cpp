#include "plugins/radio/cuda/weights.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "sdk/formats/floats.h"

namespace tf::radio::cuda {
namespace {

// Changes with anything in this file that moves a byte.
constexpr const char* kLayoutId = "bf16-rows/1";
constexpr size_t kAlignment = 128;  // in values

// Gives each tensor its place in the buffer, and with a staging buffer also sends it there.
class Packer {
 public:
  Packer() = default;
  Packer(const sdk::DeviceBuffer& buffer, const tf_device& device, Staging* staging)
      : buffer_(&buffer), device_(&device), staging_(staging) {}

  uint64_t bytes() const { return used_ * sizeof(uint16_t); }

  Weights pack(const Tower& tower) {
    Weights weights;
    weights.embedder = linear(tower.embedder);
    if (tower.video_embedder) weights.video_embedder = linear(*tower.video_embedder);
    weights.positions = linear(tower.positions).weight;
    weights.prefix = linear(tower.prefix).weight;
    for (const Block& block : tower.blocks) {
      weights.blocks.push_back({norm(block.norm1), linear(block.qkv),
                                linear({&block.projection, 1}, block.attention_scale), norm(block.norm2),
                                linear({&block.up, 1}), linear({&block.down, 1}, block.mlp_scale)});
    }
    if (tower.final_norm) weights.final_norm = norm(*tower.final_norm);
    if (tower.projector) {
      weights.projector_gain = vector(tower.projector->gain);
      weights.projector_up = linear(tower.projector->up);
      weights.projector_down = linear(tower.projector->down);
    }
    return weights;
  }

 private:
  const uint16_t* start() {
    used_ = (used_ + kAlignment - 1) / kAlignment * kAlignment;
    return buffer_ != nullptr ? buffer_->as<uint16_t>() + used_ : nullptr;
  }

  // Row r is multiplied by scales[r], if there are any, before it is rounded.
  void append(const sdk::Matrix& matrix, const sdk::Vector& scales = {}) {
    const size_t first = std::exchange(used_, used_ + size_t{matrix.rows} * matrix.cols);
    if (staging_ == nullptr) return;
    const std::vector<float> factors = scales.size != 0 ? scales.values() : std::vector<float>();
    const size_t row_bytes = matrix.cols * sizeof(uint16_t);
    const auto piece_rows = static_cast<uint32_t>(Staging::kPieceBytes / row_bytes);
    const bool as_stored = matrix.format == sdk::Format::kBF16 && factors.empty() && matrix.scale() == 1;
    std::vector<float> values(matrix.cols);
    for (uint32_t row = 0; row < matrix.rows; row += piece_rows) {
      const uint32_t rows = std::min(piece_rows, matrix.rows - row);
      staging_->send(buffer_->as<uint16_t>() + first + size_t{row} * matrix.cols, rows * row_bytes,
                     [&](std::byte* piece) {
                       if (as_stored) return void(std::memcpy(piece, matrix.data + row * row_bytes, rows * row_bytes));
                       auto* out = reinterpret_cast<uint16_t*>(piece);
                       for (uint32_t i = row; i < row + rows; ++i) {
                         sdk::decode_row(matrix, i, values.data());
                         const float factor = factors.empty() ? 1 : factors[i];
                         out = std::ranges::transform(values, out, [=](float value) {
                                 return sdk::float_to_bf16(value * factor);
                               }).out;
                       }
                     });
    }
    device_->progress(device_, bytes(), buffer_->bytes());
  }

  // As a column, so that each value meets its own scale. An absent vector is zeros.
  void append(const sdk::Vector& vector, uint32_t size, const sdk::Vector& scales = {}) {
    const std::vector<float> values =
        staging_ != nullptr && vector.size != 0 ? vector.values() : std::vector<float>(size);
    const auto* data = reinterpret_cast<const std::byte*>(values.data());
    append(sdk::Matrix{.name = {}, .format = sdk::Format::kF32, .rows = size, .cols = 1, .data = data}, scales);
  }

  const uint16_t* vector(const sdk::Vector& values) {
    const uint16_t* place = start();
    append(values, values.size);
    return place;
  }

  Weights::Norm norm(const LayerNorm& source) { return {vector(source.gain), vector(source.bias)}; }

  Weights::Linear linear(const sdk::Matrix& matrix) { return linear(std::array{Linear{matrix, {}}}); }

  // The parts' outputs stand side by side.
  Weights::Linear linear(std::span<const Linear> parts, const sdk::Vector& scales = {}) {
    Weights::Linear joined{.weight = start(), .inputs = parts.front().weight.cols};
    for (const Linear& part : parts) {
      append(part.weight, scales);
      joined.outputs += part.weight.rows;
    }
    if (std::ranges::all_of(parts, [](const Linear& part) { return part.bias.size == 0; })) return joined;
    joined.bias = start();
    for (const Linear& part : parts) append(part.bias, part.weight.rows, scales);
    return joined;
  }

  const sdk::DeviceBuffer* buffer_ = nullptr;
  const tf_device* device_ = nullptr;
  Staging* staging_ = nullptr;
  size_t used_ = 0;  // values
};

}  // namespace

uint64_t weight_bytes(const Tower& tower) {
  Packer packer;
  packer.pack(tower);
  return packer.bytes();
}

Weights load_weights(const Tower& tower, const tf_device& device, Staging& staging, sdk::DeviceBuffer& buffer) {
  buffer = sdk::DeviceBuffer(device, "radio.weights", kLayoutId, weight_bytes(tower));
  Weights weights = Packer(buffer, device, buffer.filled() ? nullptr : &staging).pack(tower);
  staging.finish();
  buffer.mark_filled();
  return weights;
}

}  // namespace tf::radio::cuda
