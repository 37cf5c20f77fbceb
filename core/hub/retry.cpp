#include "core/hub/retry.h"

#include <algorithm>
#include <charconv>
#include <ctime>
#include <limits>
#include <thread>

#include "core/util/ascii.h"
#include "core/util/curl.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

using namespace std::chrono_literals;
using Seconds = std::optional<int64_t>;

constexpr std::chrono::milliseconds kPauses[] = {0ms, 500ms, 2s, 8s};
constexpr std::chrono::seconds kLongestWait = 1h;

// A fraction is rounded up.
Seconds seconds_in(std::string_view text) {
  text = trim_ascii(text);
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::result_out_of_range) return std::numeric_limits<uint32_t>::max();
  if (error != std::errc{}) return std::nullopt;
  if (end == text.data() + text.size()) return number;
  return *end == '.' ? Seconds(int64_t{number} + 1) : std::nullopt;
}

// A number of seconds or a date, which is read by the server's own clock.
Seconds retry_after(const std::string& value, const std::string& date) {
  if (const Seconds seconds = seconds_in(value)) return seconds;
  const time_t then = curl_getdate(value.c_str(), nullptr);
  if (then < 0) return std::nullopt;
  const time_t now = curl_getdate(date.c_str(), nullptr);
  return std::max<int64_t>(then - (now < 0 ? std::time(nullptr) : now), 0);
}

// `"api";r=0;t=55, "pages";r=7;t=200`: each quota's remaining requests, and the seconds until it is renewed.
Seconds rate_limit_reset(std::string_view quotas) {
  Seconds longest;
  while (!quotas.empty()) {
    Seconds remaining;
    Seconds reset;
    for (std::string_view quota = take_until(quotas, ','); !quota.empty();) {
      std::string_view value = take_until(quota, ';');
      const std::string_view key = trim_ascii(take_until(value, '='));
      if (key == "r") remaining = seconds_in(value);
      if (key == "t") reset = seconds_in(value);
    }
    if (remaining.value_or(0) == 0) longest = std::max(longest, reset);
  }
  return longest;
}

template <typename Retried>
void repeat(const std::function<void()>& attempt, const std::function<uint64_t()>& progress) {
  uint64_t height = progress ? progress() : 0;
  for (size_t failures = 0;; ++failures) {
    try {
      return attempt();
    } catch (const Retried& error) {
      if (progress && progress() > height) {
        height = progress();
        failures = 0;
      }
      const auto* busy = dynamic_cast<const HubBusyError*>(&error);
      const std::chrono::seconds wait = busy != nullptr ? busy->wait() : 0s;
      if (wait > kLongestWait) throw InputError(fmt::format("{}; try again in {} s", error.what(), wait.count()));
      if (failures == std::size(kPauses)) throw;
      log_warning("{}; trying again{}", error.what(),
                  wait > 0s ? fmt::format(" in {} s, as it asks", wait.count()) : "");
      // The hub rounds its seconds down.
      std::this_thread::sleep_for(std::max<std::chrono::milliseconds>(kPauses[failures], wait > 0s ? wait + 1s : 0s));
    }
  }
}

}  // namespace

std::optional<std::chrono::seconds> requested_wait(const std::function<std::string(const char* name)>& header) {
  const Seconds wait =
      std::max(retry_after(header("Retry-After"), header("Date")), rate_limit_reset(header("RateLimit")));
  return wait ? std::optional(std::chrono::seconds(*wait)) : std::nullopt;
}

void keep_trying(const std::function<void()>& attempt, const std::function<uint64_t()>& progress) {
  repeat<PassingHubError>(attempt, progress);
}

void try_unless_unreachable(const std::function<void()>& attempt) { repeat<HubBusyError>(attempt, {}); }

}  // namespace tf::core
