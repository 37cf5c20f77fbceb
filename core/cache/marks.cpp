#include "core/cache/marks.h"

#include <algorithm>
#include <array>

namespace tf::core {
namespace {

constexpr uint32_t kMajorGap = 32;
constexpr uint32_t kLesserGap = 256;

struct Wish {
  uint32_t tokens;
  uint32_t gap;        // from the state before it
  uint32_t first_gap;  // if there is none
};

}  // namespace

std::vector<uint32_t> choose_marks(const Pass& pass, const SharedPrefixes& shared) {
  std::array wishes = {Wish{shared.next_turn, kMajorGap, kLeastPosition}, Wish{shared.edit, kMajorGap, kLeastPosition},
                       Wish{shared.system, kLesserGap, kLeastPosition},
                       Wish{pass.shared_with_kept, kLesserGap, kLesserGap}};
  std::ranges::sort(wishes, {}, &Wish::tokens);

  std::vector<uint32_t> marks;
  uint32_t last = pass.from;
  for (const Wish& wish : wishes) {
    const uint32_t position = wish.tokens - std::min(wish.tokens, pass.lookahead);
    if (position >= pass.to || position < last + (last == 0 ? wish.first_gap : wish.gap)) continue;
    marks.push_back(position);
    last = position;
  }
  if (pass.to >= (last == 0 ? kLeastPosition : last + kSamePlace)) marks.push_back(pass.to);
  return marks;
}

}  // namespace tf::core
