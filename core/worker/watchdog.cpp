#include "core/worker/watchdog.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/plugins/calls.h"

namespace tf::core {
namespace {

constexpr double kLookSeconds = 0.05;
constexpr double kMostSecondsPerLook = 0.5;
constexpr double kLeastSilence = 2;
constexpr double kSupersededSeconds = 2;

// For each GiB of weights. The first is for a slow CPU, or a slow disk.
constexpr double kSlowSecondsPerGib = 120;
constexpr double kCardSecondsPerGib = 2;
// A job's work grows with its picture, and a start's with what must be paged in.
constexpr double kLongFactor = 10;

}  // namespace

double Watchdog::limit(const Callee& callee, const Situation& situation) const {
  double seconds = options_.watchdog_seconds > 0 ? options_.watchdog_seconds : INFINITY;
  if (callee.build == situation.trial_build) {
    const bool is_in_the_way = situation.is_superseded && worker_.board().is_rehearsing;
    seconds = is_in_the_way ? std::min(options_.trial_seconds, kSupersededSeconds) : options_.trial_seconds;
  } else if (situation.is_loading || callee.pace == Callee::Pace::kProcessorJob) {
    seconds *= kLongFactor;
  }
  const bool is_quick = callee.pace == Callee::Pace::kCard && !situation.is_loading;
  return seconds + callee.weight_gib * (is_quick ? kCardSecondsPerGib : kSlowSecondsPerGib);
}

std::optional<Watchdog::Hang> Watchdog::look(const Situation& situation) {
  const double now = steady_seconds();
  const double passed = std::min(now - looked_at_.value_or(now), kMostSecondsPerLook);
  if (is_wrapped_ || (looked_at_ && passed < kLookSeconds)) return std::nullopt;
  looked_at_ = now;
  const auto is_excused = [&] {
    if (!worker_.is_being_debugged()) return false;
    seen_ = {};
    silent_seconds_ = 0;
    return true;
  };

  silent_seconds_ += passed;
  if (options_.watchdog_seconds > 0 && silent_seconds_ > std::max(limit({}, situation), kLeastSilence) &&
      !is_excused()) {
    return Hang{{WorkerEnd::Kind::kHang, fmt::format("stood still for {:.0f} s", silent_seconds_)}};
  }
  CallBoard& board = worker_.board();
  for (size_t i = 0; i < seen_.size(); ++i) {
    CallBoard::Slot& slot = board.slots[i];
    uint64_t count = slot.count;
    seen_[i] = {count, count == seen_[i].count ? seen_[i].seconds + passed : 0};
    if (count % 2 == 0 || count >= CallBoard::Slot::kAbandoned) continue;
    const Callee callee = slot.callee;
    const double seconds = seen_[i].seconds;
    if (seconds <= limit(callee, situation) || is_excused()) continue;
    const std::string call(slot.call.data(), strnlen(slot.call.data(), slot.call.size()));
    const bool is_rehearsal =
        callee.build == situation.trial_build && board.is_rehearsing && !situation.is_also_serving;
    if (!slot.count.compare_exchange_strong(count, count | CallBoard::Slot::kAbandoned)) continue;
    return Hang{{WorkerEnd::Kind::kHang, fmt::format("hung for {:.1f} s", seconds), {{callee.build, call}}},
                is_rehearsal};
  }
  return std::nullopt;
}

}  // namespace tf::core
