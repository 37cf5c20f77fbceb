#pragma once

#include <cstddef>
#include <cstdint>

namespace tf::http {

inline constexpr size_t kMaxHeaderBytes = size_t{64} << 10;
inline constexpr size_t kMaxBodyBytes = size_t{512} << 20;
// While all requests together hold more than the first, in bodies, prompts and unsent replies, only those under the
// second are let in.
inline constexpr size_t kMaxHeldBytes = size_t{2} << 30;
inline constexpr size_t kSmallHeldBytes = size_t{1} << 20;
// Of an answer, waiting for a client that reads too slowly.
inline constexpr size_t kMaxBacklogBytes = size_t{16} << 20;

struct Limits {
  uint32_t connections = 1024;
  double idle_seconds = 120;  // of waiting for a client, to send or to read
  double drain_seconds = 300;
};

}  // namespace tf::http
