#pragma once

#include <chrono>
#include <filesystem>
#include <optional>

namespace tf::core {

struct ThermalLimits {
  double high = 0;  // Celsius
  double low = 0;
  std::filesystem::path root;  // holds thermal_zone*/temp
};

// From TF_HEAT_HIGH, TF_HEAT_LOW and TF_HEAT_ROOT; nothing if the gate is off. Throws InputError.
std::optional<ThermalLimits> thermal_limits_from_environment();

// Holds back prefill from when the hottest thermal zone passes the high limit until it has fallen to the low one. This
// is the heat gate of docs/operations.md.
class ThermalThrottle {
 public:
  bool is_hot();
  // Sleeps briefly, so that a cancel or a swap is not kept waiting.
  static void pause();

 private:
  using Clock = std::chrono::steady_clock;

  std::optional<ThermalLimits> limits_ = thermal_limits_from_environment();
  bool was_hot_ = false;
  bool has_warned_ = false;
  Clock::time_point read_at_;
};

}  // namespace tf::core
