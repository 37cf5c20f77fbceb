#include "core/serving/cache/snapshot_points.h"

#include <algorithm>
#include <array>

namespace tf::core {
namespace {

constexpr uint32_t kMajorGap = 32;

struct Wish {
  uint32_t tokens;
  uint32_t gap;        // from the state before it
  uint32_t first_gap;  // if there is none
};

}  // namespace

std::vector<uint32_t> choose_snapshot_points(const Prefill& prefill, const SharedPrefixes& shared) {
  std::array wishes = {Wish{shared.next_turn, kMajorGap, kLeastPosition}, Wish{shared.edit, kMajorGap, kLeastPosition},
                       Wish{shared.system, kLesserGap, kLeastPosition},
                       Wish{prefill.shared_with_kept, kLesserGap, kLesserGap}};
  std::ranges::sort(wishes, {}, &Wish::tokens);

  std::vector<uint32_t> points;
  uint32_t last = prefill.from;
  for (const Wish& wish : wishes) {
    const uint32_t position = wish.tokens - std::min(wish.tokens, prefill.lookahead);
    if (position >= prefill.to || position < last + (last == 0 ? wish.first_gap : wish.gap)) continue;
    points.push_back(position);
    last = position;
  }
  if (prefill.to >= (last == 0 ? kLeastPosition : last + kLeastSpacing)) points.push_back(prefill.to);
  return points;
}

}  // namespace tf::core
