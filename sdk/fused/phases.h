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
inline constexpr uint32_t kWarps = 19;  // that compute; one more fetches
inline constexpr uint32_t kMostPhases = 112;
inline constexpr uint32_t kMostScans = 8;
inline constexpr uint32_t kMostColumns = 8192;  // of a product's input, and half as many for an expert's
inline constexpr uint32_t kMostHidden = 4096;
inline constexpr uint32_t kMostGroupWidth = 1024;  // of a gated norm
inline constexpr uint32_t kMostHeadDim = 64;
inline constexpr uint32_t kMostLatent = 1024;

// In place of an offset in the exchange.
inline constexpr uint32_t kNotExchanged = UINT32_MAX;

// The first four leave an input in shared memory, for the products that follow.
enum class Kind : uint8_t {
  kNorm,     // of `from`, or of `plain`. A gated norm's values come with their gates applied
  kOperand,  // `plain`, which an earlier kernel wrote
  kPairs,    // `from`, which a product published as bf16, for the product `tiles` phases on
  kCombine,  // the weighted sum of `from`'s rows
  kProduct,  // publishes at `to`, and stores in `plain` if that is set
  kRoute,    // by the logits at `from`. The warps that it leaves idle take the next two phases, of kPairs
  kScan,     // Mamba's conv, scan and gate, from the projection at `from` to `to`
};

// Which of a product's tiles an SM has, and how they travel. A unit is one slice of one tile, for one warp to sum. The
// warps take units in rounds, and a stage of the ring holds the next piece of each unit of a round.
struct Portion {
  uint16_t first_tile;  // for experts, counted through all that were chosen
  uint16_t pitch;       // of a stage's pieces
  uint8_t tiles;
  uint8_t first_rank;        // of the expert whose tiles come first
  uint8_t first_rank_tiles;  // the rest are the next one's
  uint8_t round_units;
  uint8_t piece_chunks;
  uint8_t pieces;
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
  uint8_t slices = 0;  // for integers, each is one of their blocks
  uint8_t top_k = 0;   // 0: no experts
  bool gathers = false;
  bool integers = false;
  bool normalizes = false;
  bool loads_residual = false;  // the first product that adds; from then on it is in registers
  Portion portion{};            // each SM works out its own

  // IQ2_XXS's chunks share their scales in twos.
  TF_HOST_DEVICE uint32_t span() const { return format == Format::kIQ2_XXS ? 2 : 1; }
  TF_HOST_DEVICE uint32_t all_tiles() const { return tiles * (top_k > 0 ? top_k : 1U); }
  TF_HOST_DEVICE uint32_t most_tiles(uint32_t sms) const { return divide_up(all_tiles(), sms); }
  // In runs of 8. The experts' latent input lies last, beside the shared expert's.
  TF_HOST_DEVICE uint32_t input_place() const { return gathers ? (kMostColumns - kMostLatent) / 8 : 0; }
  // What a unit leaves in shared memory.
  TF_HOST_DEVICE uint32_t unit_bytes() const { return (integers ? 16 : 8) * kTileRows / 2; }
};
static_assert(sizeof(Phase) == 64);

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
