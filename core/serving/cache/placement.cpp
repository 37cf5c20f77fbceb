#include "core/serving/cache/placement.h"

#include <algorithm>
#include <bit>

#include "core/util/bytes.h"

namespace tf::core {
namespace {

constexpr uint64_t kUsefulFullStates = 32;
constexpr uint64_t kLeastDefault = 256 * kMiB;
constexpr uint64_t kMostDefault = 16 * kGiB;
constexpr uint64_t kRealRoom = 4 * kGiB;

}  // namespace

CachePlacement place_cache(const CacheNeeds& needs) {
  CachePlacement placement;
  const uint64_t useful = std::clamp(kUsefulFullStates * needs.full_state_bytes, kLeastDefault, kMostDefault);
  // Lanes and the pool have had their shares of the card.
  const uint64_t card_share = needs.card_bytes / 4 * 3;
  if (needs.wanted_bytes) {
    placement.on_device = *needs.wanted_bytes <= needs.card_bytes;
  } else {
    // Whoever limits the context may want the rest of the card for something else.
    placement.on_device = !needs.context_was_given && card_share >= std::min(useful, kRealRoom);
  }
  if (needs.has_disk) placement.on_device = false;  // files are written and read straight from the blocks

  const uint64_t free_bytes = placement.on_device ? needs.card_bytes : needs.host_bytes;
  placement.bytes = needs.wanted_bytes ? std::min(*needs.wanted_bytes, free_bytes)
                                       : std::min(useful, placement.on_device ? card_share : free_bytes / 4);
  // A state wastes half a block on average, and each block is a copy of its own. A model without recurrent state has
  // tiny short states and huge long ones, so the budget has a say too.
  const uint64_t block_bytes = std::max(needs.least_state_bytes / 16, placement.bytes / kMostStates);
  placement.block_bytes = std::clamp(std::bit_floor(block_bytes), kMiB / 16, 4 * kMiB);
  return placement;
}

}  // namespace tf::core
