#include "plugins/radio/cuda/lowering.h"

#include <algorithm>
#include <cstring>

#include "plugins/radio/ops/attention/cuda.h"
#include "plugins/radio/ops/layer_norm.h"
#include "plugins/radio/ops/position.h"
#include "plugins/radio/ops/resize.h"
#include "plugins/radio/ops/shuffle.h"
#include "sdk/formats/floats.h"
#include "sdk/program/cuda_turns.h"

namespace tf::radio::cuda {
namespace {

using sdk::cuda::Queue;
using sdk::cuda::Staging;

// As Step::cost, on a modest card.
constexpr double kMultiplyAddCost = 1e-11;
constexpr double kHostByteCost = 3e-7;

constexpr size_t kLeastScratchValues = size_t{4} << 20;
constexpr size_t kFetchValues = size_t{8} << 20;

static_assert(size_t{kMaxSourceSide} * kChannels <= Staging::kPieceBytes);

void deliver(std::span<const std::byte> piece, uint16_t* to) { std::memcpy(to, piece.data(), piece.size()); }

void deliver(std::span<const std::byte> piece, float* to) {
  const auto* values = reinterpret_cast<const uint16_t*>(piece.data());
  std::transform(values, values + piece.size() / sizeof(uint16_t), to, sdk::bf16_to_float);
}

}  // namespace

Lowering::Lowering(sdk::StepBuilder& build, const Tower& tower, sdk::cuda::Blas* blas, Staging* staging,
                   const tf_device* device)
    : build_(build), tower_(tower), blas_(blas), staging_(staging), weights_(place_weights(build, tower, device)) {
  const size_t rows = tower.max_rows();
  const size_t projected = tower.max_patches / kPatchesPerRow;
  const size_t narrow_values = std::max(rows * tower.width, projected * weights_.projector_down.outputs);
  const size_t wide_values =
      std::max(rows * std::max(3 * tower.width, tower.mlp_width()), projected * weights_.projector_up.outputs);
  const size_t line_samples = size_t{tower.max_patches} * tower.patch_side * kChannels;
  const size_t samples = line_samples * tower.patch_side;
  const size_t scratch_values = std::max(kLeastScratchValues, line_samples);

  sdk::Arena& arena = build.scratch;
  hidden_ = arena.take<uint16_t>(narrow_values);
  branch_ = arena.take<uint16_t>(narrow_values);
  const size_t mark = arena.used();
  wide_ = arena.take<uint16_t>(wide_values);
  arena.rewind(mark);
  arena.take<uint16_t>(kTubeletFrames * samples);
  unfinished_ = arena.take<float>(samples);
  arena.rewind(arena.peak());
  band_ = arena.take<uint8_t>(Staging::kPieceBytes);
  scratch_ = {arena.take<float>(scratch_values), scratch_values};
}

template <typename Op>
void Lowering::add(double multiply_adds, const Op& op) {
  build_.add(Op::kName, op).cost = kMultiplyAddCost * multiply_adds;
}

void Lowering::normalize(const Weights::Norm& norm, uint32_t rows) {
  add(0, Normalize{hidden_, norm.gain, norm.bias, tower_.epsilon, branch_, rows, tower_.width});
}

void Lowering::linear(const LinearWeights& weights, const uint16_t* x, Finish finish) {
  finish.width = weights.outputs;
  add(1.0 * finish.rows * weights.outputs * weights.inputs, ApplyLinear{x, weights, finish, blas_, scratch_});
}

template <typename T>
void Lowering::fetch(const uint16_t* from, size_t count, T* to) {
  for (size_t done = 0; done < count; done += kFetchValues) {
    const size_t values = std::min(kFetchValues, count - done);
    const auto copy = [=, staging = staging_](const Queue& /*queue*/) {
      staging->fetch(from + done, values * sizeof(uint16_t),
                     [&](size_t offset, auto piece) { deliver(piece, to + done + offset / sizeof(uint16_t)); });
    };
    build_.steps.push_back(sdk::cuda::task("fetch", kHostByteCost * static_cast<double>(values * sizeof(T)), copy));
  }
}

void Lowering::add_frame(const Pass& pass, uint32_t frame) {
  const uint32_t side = tower_.patch_side;
  const uint32_t patch_values = kChannels * side * side;
  Resize op{.filter = tower_.preprocessing.filter,
            .from_width = pass.width,
            .from_height = pass.height,
            .to_width = pass.grid.width * side,
            .to_height = pass.grid.height * side,
            .narrowed = scratch_.data(),
            .unfinished = unfinished_,
            .patches = wide_ + size_t{frame} * patch_values,
            .patch_side = side,
            .patch_stride = static_cast<uint32_t>(pass.frames.size()) * patch_values};
  std::ranges::copy(tower_.preprocessing.mean, op.mean);
  std::ranges::copy(tower_.preprocessing.deviation, op.deviation);

  const size_t line_bytes = size_t{kChannels} * op.from_width;
  const auto most_lines = static_cast<uint32_t>(
      std::min(Staging::kPieceBytes / line_bytes, scratch_.size() / (size_t{kChannels} * op.to_width)));
  for (uint32_t first = 0; first < op.from_height; first += most_lines) {
    op.band = {band_, first, std::min(most_lines, op.from_height - first)};
    const size_t bytes = op.band.lines * line_bytes;
    const auto copy = [=, staging = staging_, to = band_, pixels = pass.frames[frame]](const Queue& /*queue*/) {
      staging->send(to, bytes, [&](std::byte* piece) { std::memcpy(piece, pixels + first * line_bytes, bytes); });
    };
    build_.steps.push_back(sdk::cuda::task("send", kHostByteCost * static_cast<double>(bytes), copy));
    add(0, op);
  }
}

void Lowering::add_inputs(const Pass& pass) {
  for (uint32_t frame = 0; frame < pass.frames.size(); ++frame) add_frame(pass, frame);
  add(0, PlacePositions{.prefix = weights_.prefix,
                        .prefix_rows = tower_.prefix.rows,
                        .table = weights_.positions,
                        .table_side = tower_.table_side,
                        .align_corners = tower_.align_corners,
                        .grid_width = pass.grid.width,
                        .grid_height = pass.grid.height,
                        .out = hidden_,
                        .width = tower_.width});
  uint16_t* patches = hidden_ + size_t{tower_.prefix.rows} * tower_.width;
  linear(pass.frames.size() > 1 ? weights_.video_embedder : weights_.embedder, wide_,
         {.residual = patches, .out = patches, .rows = static_cast<uint32_t>(pass.grid.count())});
}

void Lowering::add_blocks(size_t first, size_t end, uint32_t rows) {
  const Finish add_to_hidden{.residual = hidden_, .out = hidden_, .rows = rows};
  for (const Weights::Block& block : std::span(weights_.blocks).subspan(first, end - first)) {
    normalize(block.norm1, rows);
    linear(block.qkv, branch_, {.out = wide_, .rows = rows});
    add(2.0 * rows * rows * tower_.width, Attend{wide_, branch_, rows, rows, tower_.heads, tower_.head_width()});
    linear(block.projection, branch_, add_to_hidden);
    normalize(block.norm2, rows);
    linear(block.up, branch_, {.activation = Activation::kErfGelu, .out = wide_, .rows = rows});
    linear(block.down, wide_, add_to_hidden);
  }
}

void Lowering::add_outputs(const Pass& pass) {
  if (tower_.final_norm) normalize(weights_.final_norm, rows_of(pass));
  const size_t width = tower_.width;
  const uint16_t* features = tower_.final_norm ? branch_ : hidden_;
  const uint16_t* patches = features + tower_.prefix.rows * width;
  if (!tower_.projector) {
    for (size_t i = 0; i < tower_.summary_rows.size(); ++i) {
      fetch(features + tower_.summary_rows[i] * width, width, pass.summary + i * width);
    }
    if (pass.features != nullptr) fetch(patches, pass.grid.count() * width, pass.features);
    return;
  }

  const auto rows = static_cast<uint32_t>(pass.grid.count() / kPatchesPerRow);
  uint16_t* spare = tower_.final_norm ? hidden_ : branch_;
  add(0, Shuffle{patches, weights_.projector_gain, Projector::kEpsilon, spare, rows, tower_.width, pass.grid.width});
  linear(weights_.projector_up, spare, {.activation = Activation::kRelu2, .out = wide_, .rows = rows});
  linear(weights_.projector_down, wide_, {.out = spare, .rows = rows});
  fetch(spare, size_t{rows} * weights_.projector_down.outputs, pass.rows);
}

}  // namespace tf::radio::cuda
