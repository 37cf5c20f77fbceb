#include "core/serving/drafting/depths.h"

#include <algorithm>

namespace tf::core {
namespace {

constexpr double kLeastSpeedUp = 1.03;

struct Row {
  double chance;
  uint32_t offer;
  uint32_t depth;
};

}  // namespace

// Every row costs the same, so the likeliest go first; within an offer, that is their own order.
Depths choose_depths(std::span<const Offer> offers, const RoundRoom& room, const Costs& costs) {
  std::vector<Row> rows;
  for (uint32_t offer = 0; offer < offers.size(); ++offer) {
    uint32_t depth = 0;
    for (const double chance : offers[offer].chances) rows.push_back({chance, offer, ++depth});
  }
  std::stable_sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) { return a.chance > b.chance; });
  rows.resize(std::min<size_t>(rows.size(), room.spare_rows));

  double tokens = room.windows;
  Depths best{std::vector<uint32_t>(offers.size()), kLeastSpeedUp * tokens / costs.round_seconds(room, 0)};
  size_t best_count = 0;
  uint32_t plugin_depth = 0;
  for (size_t count = 1; count <= rows.size(); ++count) {
    const Row& row = rows[count - 1];
    tokens += row.chance;
    if (offers[row.offer].from_plugin) plugin_depth = std::max(plugin_depth, row.depth);
    const double seconds =
        costs.round_seconds(room, count) + (plugin_depth > 0 ? costs.proposal.at(plugin_depth - 1) : 0);
    if (tokens / seconds > best.tokens_per_second) {
      best.tokens_per_second = tokens / seconds;
      best_count = count;
    }
  }
  for (const Row& row : std::span(rows).first(best_count)) ++best.by_offer[row.offer];
  return best;
}

}  // namespace tf::core
