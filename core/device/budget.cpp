#include "core/device/budget.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "core/util/bytes.h"
#include "core/util/error.h"
#include "core/util/files.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kUnlimited = std::numeric_limits<uint64_t>::max();
constexpr uint64_t kContextBytes = 512 * kMiB;
// For what the driver allocates later: kernels, graphs and their stacks.
constexpr uint64_t kDriverReserve = 384 * kMiB;

uint64_t less(uint64_t bytes, uint64_t taken) { return bytes - std::min(bytes, taken); }

// The rest of the first line that starts with `key`.
std::optional<std::string> line_after(const fs::path& file, std::string_view key) {
  std::string text = "\n";
  try {
    text += read_file(file);
  } catch (const InputError&) {
    return std::nullopt;
  }
  const size_t line = text.find(std::string("\n").append(key));
  if (line == std::string::npos) return std::nullopt;
  const size_t begin = line + 1 + key.size();
  return text.substr(begin, text.find('\n', begin) - begin);
}

std::optional<uint64_t> number_after(const fs::path& file, std::string_view key = "") {
  const std::optional<std::string> text = line_after(file, key);
  if (!text) return std::nullopt;
  char* end = nullptr;
  const uint64_t number = std::strtoull(text->c_str(), &end, 10);
  return end == text->c_str() ? std::nullopt : std::optional(number);
}

// A group's usage counts its page cache, which gives way as MemAvailable assumes.
uint64_t group_room(const fs::path& group, const char* limit_file, const char* usage_file, const std::string& prefix) {
  const std::optional<uint64_t> limit = number_after(group / limit_file);
  if (!limit) return kUnlimited;
  const uint64_t cache = number_after(group / "memory.stat", prefix + "active_file ").value_or(0) +
                         number_after(group / "memory.stat", prefix + "inactive_file ").value_or(0);
  return less(*limit, less(number_after(group / usage_file).value_or(0), cache));
}

uint64_t cgroup_room(const fs::path& root) {
  fs::path group = root / "sys/fs/cgroup";
  const auto version_2_room = [&] { return group_room(group, "memory.max", "memory.current", ""); };
  uint64_t room = std::min(group_room(group / "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
                           version_2_room());
  for (const fs::path& step : fs::path(line_after(root / "proc/self/cgroup", "0::/").value_or(""))) {
    group /= step;
    room = std::min(room, version_2_room());
  }
  return room;
}

}  // namespace

uint64_t available_host_bytes(const fs::path& root) {
  const std::optional<uint64_t> kibibytes = number_after(root / "proc/meminfo", "MemAvailable:");
  if (!kibibytes) throw InputError("cannot read MemAvailable from /proc/meminfo; give a budget with --memory-gib");
  return std::min(*kibibytes * 1024, cgroup_room(root));
}

uint64_t host_budget(uint64_t available_bytes) { return available_bytes - std::min(available_bytes / 8, 8 * kGiB); }

uint64_t card_budget(uint64_t free_bytes) { return less(free_bytes, kDriverReserve); }

uint64_t unopened_card_budget(uint64_t total_bytes) { return card_budget(less(total_bytes, kContextBytes)); }

}  // namespace tf::core
