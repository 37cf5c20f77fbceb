// A run of blocks as one kernel takes a lone row through it: a list of phases that every SM works through.
//
// Between phases the SMs exchange vectors through memory that starts as zeros. A value is published with its bits
// inverted, which no result makes zero, and whoever needs it reads until it is there. So a wait costs one trip to L2.
#pragma once

#include <algorithm>
#include <cstdint>

#include "sdk/ops/linear/linear.h"
#include "sdk/ops/mamba/conv.h"
#include "sdk/ops/mamba/scan.h"

namespace tf::sdk::fused {

// What the kernel is sized for.
inline constexpr uint32_t kWarps = 19;      // that compute; one more fetches
inline constexpr uint32_t kAsideWarps = 3;  // the last of those, which can leave a product for the phases beside it
inline constexpr uint32_t kMostPhases = 112;
inline constexpr uint32_t kMostBlockPhases = 14;
inline constexpr uint32_t kMostScans = 8;
inline constexpr uint32_t kMostColumns = 8192;   // of a product's input
inline constexpr uint32_t kHeldColumns = 12288;  // of all the inputs that an SM holds at once
inline constexpr uint32_t kMostHidden = 4096;
inline constexpr uint32_t kMostGroupWidth = 1024;  // of a gated norm
inline constexpr uint32_t kMostHeadDim = 64;

// In place of an offset in the exchange.
inline constexpr uint32_t kNotExchanged = UINT32_MAX;

// The first three leave an input in shared memory, for the products that follow.
enum class Kind : uint8_t {
  kNorm,     // of `from`, or of `plain`. A gated norm's values come with their gates applied
  kOperand,  // `plain`, which an earlier kernel wrote
  kPairs,    // `from`, which a product published as bf16, for the product `tiles` phases on
  kCombine,  // publishes the weighted sum of `from`'s rows at `to`, as bf16. It is always beside a product
  kProduct,  // publishes at `to`, and stores in `plain` if that is set
  kRoute,    // by the scores at `from`. It is always beside a product
  kScan,     // Mamba's conv, scan and gate, from the projection at `from` to `to`
};

// Which of a product's tiles an SM has, and how they travel. A unit is one slice of one tile, for one warp to sum. The
// warps take units in rounds, and a stage of the ring holds the next piece of each unit of a round.
struct Portion {
  uint32_t by_slices;   // a Divisor's reciprocal
  uint16_t first_tile;  // for experts, counted through all that were chosen
  uint16_t chunk_bytes;
  uint16_t piece_chunks;
  uint16_t stages;
  uint8_t tiles;
  uint8_t first_rank;        // of the expert whose tiles come first
  uint8_t first_rank_tiles;  // the rest are the next one's
  uint8_t round_units;
  uint8_t pieces;
  bool is_even;  // all units are equally long
};

// A stretch of each SM's weights of a later product, which a phase calls to L2.
struct Call {
  uint16_t begin_kib;
  uint16_t end_kib;
  uint8_t phases_on;  // 0: none
};

struct alignas(16) Phase {
  const void* constants = nullptr;  // gains, the router's bias, or packed weights
  const float* scales = nullptr;    // a product's
  void* plain = nullptr;            // outside the exchange; for routing, its tally
  uint32_t from = kNotExchanged;    // in words
  uint32_t to = kNotExchanged;
  float factor = 0;  // a norm's epsilon, the routing's scale, or a dense product's, which the SM reads from `scales`
  uint16_t width =
      0;  // the values that a norm averages over, the experts, the scan's number, or the SM's runs of pairs
  uint16_t tiles = 0;
  uint16_t chunks = 0;  // of the input
  Kind kind{};
  Format format{};
  Epilogue epilogue{};
  uint8_t slices = 0;      // for integers, each is one of their blocks
  uint8_t top_k = 0;       // 0: no experts
  uint8_t place = 0;       // of the input in shared memory, in pairs of chunks
  uint8_t asides : 2 = 0;  // how many of the next phases run beside this product
  bool gathers : 1 = false;
  bool integers : 1 = false;
  // A norm's row is one group, the routing's weights sum to its scale, or a product gives a router's scores.
  bool normalizes : 1 = false;
  bool loads_residual : 1 = false;  // the first product that adds; from then on it is in registers
  bool second_sums : 1 = false;     // see Layout
  Call call{};
  Portion portion{};  // each SM works out its own

  TF_HOST_DEVICE bool starts_block() const { return kind == Kind::kOperand || (kind == Kind::kNorm && normalizes); }
  // IQ2_XXS's chunks share their scales in twos.
  TF_HOST_DEVICE uint32_t span() const { return format == Format::kIQ2_XXS ? 2 : 1; }
  TF_HOST_DEVICE uint32_t all_tiles() const { return tiles * (top_k > 0 ? top_k : 1U); }
  TF_HOST_DEVICE uint32_t most_tiles(uint32_t sms) const { return divide_up(all_tiles(), sms); }
  TF_HOST_DEVICE uint32_t first_run() const { return place * 2 * kChunk / 8; }
  // What a unit leaves in shared memory.
  TF_HOST_DEVICE uint32_t unit_bytes() const { return (integers ? 16 : 8) * kTileRows / 2; }
};
static_assert(sizeof(Phase) == 80);

struct Scan {
  MambaConv conv;
  MambaScan scan;
};

// Memory that all of a model's fused launches share. They take its two halves by turns, and each clears the other.
struct Exchange {
  uint32_t* halves = nullptr;  // [2, words]
  uint32_t* turns = nullptr;   // [kMostBlocks]: how many launches each block has seen
  uint32_t words = 0;

  static constexpr uint32_t kMostBlocks = 1024;
};

// One launch, with its lists in the target's memory.
struct Row {
  const Phase* phases = nullptr;
  const Scan* scans = nullptr;
  uint32_t phase_count = 0;
  uint32_t scan_count = 0;
  Exchange exchange{};
};

}  // namespace tf::sdk::fused
