#include "core/media/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <string>
#include <vector>

#include "core/util/error.h"

namespace tf::core {
namespace {

constexpr uint32_t kBitsBeforeV4 = 96;
constexpr Address kV4Prefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

std::vector<AddressRange> ranges(std::initializer_list<std::string_view> texts) {
  std::vector<AddressRange> parsed;
  for (const std::string_view text : texts) parsed.push_back(parse_address_range(text));
  return parsed;
}

bool is_in(const Address& address, std::span<const AddressRange> list) {
  return std::any_of(list.begin(), list.end(), [&](const AddressRange& range) { return range.contains(address); });
}

bool is_public(Address address) {
  static const AddressRange kNat64 = parse_address_range("64:ff9b::/96");
  static const std::vector<AddressRange> kUnicast = ranges({"0.0.0.0/0", "2000::/3"});
  // IANA's special-purpose registries, multicast, and Azure's platform address, which only looks public.
  static const std::vector<AddressRange> kSpecial = ranges(
      {"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16", "169.254.0.0/16", "172.16.0.0/12",
       "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24",
       "203.0.113.0/24", "224.0.0.0/3", "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20"});
  // A gateway passes these on to the IPv4 address that they end in.
  if (kNat64.contains(address)) std::copy_n(kV4Prefix.begin(), kBitsBeforeV4 / 8, address.begin());
  return is_in(address, kUnicast) && !is_in(address, kSpecial);
}

}  // namespace

bool AddressRange::contains(const Address& address) const {
  for (uint32_t bit = 0; bit < prefix_bits; ++bit) {
    if (((address[bit / 8] ^ first[bit / 8]) & 0x80 >> bit % 8) != 0) return false;
  }
  return true;
}

std::optional<Address> parse_address(std::string_view text) {
  const std::string terminated(text);
  Address address = kV4Prefix;
  if (inet_pton(AF_INET, terminated.c_str(), &address[kBitsBeforeV4 / 8]) == 1) return address;
  if (inet_pton(AF_INET6, terminated.c_str(), address.data()) == 1) return address;
  return std::nullopt;
}

AddressRange parse_address_range(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<Address> first = parse_address(text.substr(0, slash));
  if (first && slash == std::string_view::npos) return {*first};
  if (first) {
    const uint32_t implied = text.find(':') == std::string_view::npos ? kBitsBeforeV4 : 0;
    const char* end = text.data() + text.size();
    uint32_t bits = 0;
    const std::from_chars_result read = std::from_chars(text.data() + slash + 1, end, bits);
    if (read.ec == std::errc{} && read.ptr == end && bits <= 128 - implied) return {*first, implied + bits};
  }
  throw InputError("'" + std::string(text) + "' is not an address or a range, such as 10.1.2.3 or 10.0.0.0/8");
}

bool may_connect(const Address& address, std::span<const AddressRange> allowed) {
  return is_public(address) || is_in(address, allowed);
}

}  // namespace tf::core
