#include "core/serving/drafting/cost_line.h"

#include <algorithm>

namespace tf::core {
namespace {

// Slopes are shares of a call with no extra work.
constexpr double kUsualSlope = 0.1;
constexpr double kLeastSlope = 0.005;
constexpr double kLevelWeight = 0.2;
constexpr double kMuchQuicker = 0.6;
constexpr double kSpreadMemory = 0.9;
constexpr double kLeastSpread = 3;
// A slope so steep that extra work is never tried would otherwise never be corrected.
constexpr double kRelaxation = 0.002;

}  // namespace

void CostLine::record(double extra, double seconds) {
  if (!known()) {
    // A first call may be warming something up, so the quickest counts.
    if (samples_++ > 0 && seconds >= level_) return;
    centre_ = extra;
    level_ = seconds;
    slope_ = kUsualSlope * seconds / (1 + kUsualSlope * extra);
    return;
  }
  seconds = std::min(seconds, 2 * at(extra));  // a stall says little about the next call
  // A line that is too high stops the very calls that would correct it, so one quick call is believed at once.
  if (seconds < kMuchQuicker * at(extra)) {
    const double scale = seconds / at(extra);
    level_ *= scale;
    slope_ *= scale;
  }
  const double offset = extra - centre_;
  spread_ = kSpreadMemory * spread_ + offset * offset;
  slope_ += offset * (seconds - at(extra)) / (spread_ + kLeastSpread);
  centre_ += kLevelWeight * offset;
  level_ += kLevelWeight * (seconds - level_);

  const auto slope_for = [&](double share) { return share * level_ / (1 + share * centre_); };
  slope_ += kRelaxation * (slope_for(kUsualSlope) - slope_);
  slope_ = std::clamp(slope_, slope_for(kLeastSlope), slope_for(1));
}

}  // namespace tf::core
