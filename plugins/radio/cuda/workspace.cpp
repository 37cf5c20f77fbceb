#include "plugins/radio/cuda/workspace.h"

#include <algorithm>

#include "plugins/radio/cuda/staging.h"

namespace tf::radio::cuda {
namespace {

constexpr size_t kLeastScratchValues = size_t{4} << 20;

size_t aligned(size_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace

Workspace::Workspace(const Tower& tower, std::byte* memory) {
  const auto take = [&]<typename T>(T*& place, size_t size) {
    if (memory != nullptr) place = reinterpret_cast<T*>(memory + bytes);
    bytes += aligned(size);
  };
  const size_t rows = tower.max_rows();
  size_t narrow_values = rows * tower.width;
  size_t wide_values = rows * std::max(3 * tower.width, tower.mlp_width());
  if (tower.projector) {
    const size_t projected = tower.max_patches / kPatchesPerRow;
    narrow_values = std::max(narrow_values, projected * tower.projector->down.rows);
    wide_values = std::max(wide_values, projected * tower.projector->up.rows);
  }
  const size_t line_samples = size_t{tower.max_patches} * tower.patch_side * kChannels;
  const size_t samples = line_samples * tower.patch_side;
  const size_t patches_bytes = aligned(kTubeletFrames * samples * sizeof(uint16_t));
  scratch_values = std::max(kLeastScratchValues, line_samples);

  take(hidden, narrow_values * sizeof(uint16_t));
  take(branch, narrow_values * sizeof(uint16_t));
  take(wide, std::max(wide_values * sizeof(uint16_t), patches_bytes + samples * sizeof(float)));
  take(band, Staging::kPieceBytes);
  take(scratch, scratch_values * sizeof(float));
  if (memory != nullptr) unfinished = reinterpret_cast<float*>(wide) + patches_bytes / sizeof(float);
}

}  // namespace tf::radio::cuda
