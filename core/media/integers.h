#pragma once

#include <cstdint>
#include <string_view>

namespace tf::core {

enum class ByteOrder : uint8_t { kBig, kLittle };

// The unsigned number in `bytes` bytes at `offset`, or 0 if they are not all there.
inline uint32_t integer_at(std::string_view data, uint64_t offset, uint32_t bytes, ByteOrder order) {
  if (offset + bytes > data.size()) return 0;
  uint32_t value = 0;
  for (uint32_t i = 0; i < bytes; ++i) {
    value = value << 8 | static_cast<uint8_t>(data[offset + (order == ByteOrder::kBig ? i : bytes - 1 - i)]);
  }
  return value;
}

}  // namespace tf::core
