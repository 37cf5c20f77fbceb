#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace tf::core {

// IPv6, in network order. An IPv4 address is held in its mapped form, ::ffff:a.b.c.d.
using Address = std::array<uint8_t, 16>;

struct AddressRange {
  Address first{};
  uint32_t prefix_bits = 128;

  bool contains(const Address& address) const;
};

std::optional<Address> parse_address(std::string_view text);

// "10.1.2.3", "10.0.0.0/8", "fd00::/8". Throws InputError.
AddressRange parse_address_range(std::string_view text);

// True of an ordinary address on the internet, and of one in `allowed`.
bool may_connect(const Address& address, std::span<const AddressRange> allowed);

}  // namespace tf::core
