#pragma once

#include <cstdint>

#include "sdk/base/batch.h"
#include "sdk/base/tensors.h"

namespace tf::sdk {

// Deals a prefill's runs out to blocks, in tiles that never straddle two runs, though the launching thread does not
// know where they end. A run's tiles start at the block that its first item would be in, plus one for each earlier run.
// That leaves every run enough blocks, and at most one too many.
struct RunTiles {
  uint32_t tile_items;
  uint32_t row_items = 1;

  struct Tile {
    const BatchRun& run;
    uint32_t index;  // among the run's tiles. A spare block's is count(run)
  };

  uint32_t blocks(const Pass& pass) const { return divide_up(pass.rows * row_items, tile_items) + pass.runs - 1; }
  TF_HOST_DEVICE uint32_t count(const BatchRun& run) const { return divide_up(run.rows * row_items, tile_items); }

  TF_HOST_DEVICE Tile find(const Pass& pass, uint32_t block) const {
    uint32_t run = 0;
    uint32_t first_block = 0;
    for (uint32_t end = pass.runs; end - run > 1;) {
      const uint32_t middle = (run + end) / 2;
      const uint32_t start = pass.batch->runs[middle].first_row * row_items / tile_items + middle;
      if (start <= block) {
        run = middle;
        first_block = start;
      } else {
        end = middle;
      }
    }
    return {pass.batch->runs[run], block - first_block};
  }
};

}  // namespace tf::sdk
