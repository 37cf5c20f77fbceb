#pragma once

#include <chrono>
#include <filesystem>
#include <optional>

namespace tf::core {

struct HeatLimits {
  double high = 0;  // Celsius
  double low = 0;
  std::filesystem::path root;  // holds thermal_zone*/temp
};

// From TF_HEAT_HIGH, TF_HEAT_LOW and TF_HEAT_ROOT; nothing if the gate is off. Throws InputError.
std::optional<HeatLimits> heat_limits_from_environment();

// Closes when the hottest thermal zone is above the high limit, until that is at or under the low one.
class HeatGate {
 public:
  bool is_closed();
  // For a caller with nothing else to do. Short, so that a cancel or a swap is not kept waiting.
  static void pause();

 private:
  using Clock = std::chrono::steady_clock;

  std::optional<HeatLimits> limits_ = heat_limits_from_environment();
  bool is_closed_ = false;
  bool has_warned_ = false;
  Clock::time_point read_at_;
};

}  // namespace tf::core
