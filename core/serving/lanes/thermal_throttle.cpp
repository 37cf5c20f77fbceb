#include "core/serving/lanes/thermal_throttle.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <thread>
#include <utility>

#include "core/util/error.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

constexpr std::chrono::milliseconds kPause(10);
constexpr std::chrono::milliseconds kReadingPeriodWhileHot(200);

const char* variable(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr && *text != '\0' ? text : nullptr;
}

std::optional<double> celsius_in(const char* name) {
  const char* text = variable(name);
  if (text == nullptr) return std::nullopt;
  char* end = nullptr;
  const double value = std::strtod(text, &end);
  if (*end != '\0' || !std::isfinite(value)) {
    throw InputError(fmt::format("{} must be a number of degrees Celsius, not \"{}\"", name, text));
  }
  return value;
}

std::optional<double> hottest_zone(const std::filesystem::path& root) {
  std::optional<double> hottest;
  std::error_code error;
  for (std::filesystem::directory_iterator zone(root, error), end; !error && zone != end; zone.increment(error)) {
    double millidegrees = 0;
    if (zone->path().filename().string().starts_with("thermal_zone") &&
        std::ifstream(zone->path() / "temp") >> millidegrees) {
      hottest = std::max(hottest.value_or(-HUGE_VAL), millidegrees / 1000);
    }
  }
  return hottest;
}

}  // namespace

std::optional<ThermalLimits> thermal_limits_from_environment() {
  const std::optional<double> high = celsius_in("TF_HEAT_HIGH");
  const std::optional<double> low = celsius_in("TF_HEAT_LOW");
  if (!high && !low) return std::nullopt;
  if (!high || !low) throw InputError("the heat gate needs both TF_HEAT_HIGH and TF_HEAT_LOW");
  if (*low > *high) throw InputError(fmt::format("TF_HEAT_LOW ({}) is above TF_HEAT_HIGH ({})", *low, *high));
  const char* root = variable("TF_HEAT_ROOT");
  return ThermalLimits{*high, *low, root != nullptr ? root : "/sys/class/thermal"};
}

bool ThermalThrottle::is_hot() {
  if (!limits_) return false;
  const Clock::time_point now = Clock::now();
  if (was_hot_ && now - read_at_ < kReadingPeriodWhileHot) return true;
  read_at_ = now;
  const std::optional<double> celsius = hottest_zone(limits_->root);
  if (!celsius && !std::exchange(has_warned_, true)) {
    log_warning("the heat gate stays open: {} has no thermal zone that can be read", limits_->root.string());
  }
  const bool is_above = celsius && *celsius > (was_hot_ ? limits_->low : limits_->high);
  if (is_above && !was_hot_) log_warning("{} C: prompts wait until it is {} C", *celsius, limits_->low);
  was_hot_ = is_above;
  return is_above;
}

void ThermalThrottle::pause() { std::this_thread::sleep_for(kPause); }

}  // namespace tf::core
