#include "plugins/radio/cpu/workspace.h"

#include <algorithm>

namespace tf::radio::cpu {

Workspace::Workspace(const Tower& tower, sdk::Arena& arena) {
  const auto take = [&](size_t rows, size_t width) {
    return RowSpan{arena.take<float>(rows * width), rows, width, width};
  };
  constexpr size_t kBandFloats = size_t{1} << 17;
  const size_t longest_line = size_t{tower.max_patches} * tower.patch_side * kChannels;
  const size_t width = tower.width;
  const size_t projector_inner = tower.projector ? tower.projector->up.rows : 0;
  const size_t projector_outputs = tower.projector ? tower.projector->down.rows : 0;
  pixels = take(1, longest_line * tower.patch_side);
  band = take(1, std::max(kBandFloats, longest_line));
  hidden = take(tower.max_rows(), width);
  qkv = take(tower.max_rows(), 3 * width);
  inputs = take(kChunkRows, std::max<size_t>(kTubeletFrames * tower.embedder.cols, kPatchesPerRow * width));
  inner = take(kChunkRows, std::max<size_t>(tower.mlp_width(), projector_inner));
  outputs = take(kChunkRows, std::max(width, projector_outputs));
}

size_t Workspace::bytes(const Tower& tower) {
  sdk::Arena arena;
  [[maybe_unused]] const Workspace measured(tower, arena);
  return arena.peak();
}

}  // namespace tf::radio::cpu
