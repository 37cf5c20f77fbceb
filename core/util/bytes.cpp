#include "core/util/bytes.h"

#include <fmt/core.h>

namespace tf::core {

std::string format_bytes(uint64_t bytes) {
  const auto value = static_cast<double>(bytes);
  if (bytes >= kGiB) return fmt::format("{:.2f} GiB", value / kGiB);
  if (bytes >= kMiB) return fmt::format("{:.2f} MiB", value / kMiB);
  if (bytes >= 1024) return fmt::format("{:.2f} KiB", value / 1024);
  return fmt::format("{} B", bytes);
}

}  // namespace tf::core
