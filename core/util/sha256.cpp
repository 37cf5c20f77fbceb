#include "core/util/sha256.h"

#include <fmt/core.h>
#include <openssl/sha.h>

#include <array>
#include <stdexcept>

namespace tf::core {

// OpenSSL uses the processor's hash instructions. Every plugin is hashed at each start, and every picture as it comes.
std::string sha256_hex(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> sum{};
  if (SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), sum.data()) == nullptr) {
    throw std::runtime_error("OpenSSL cannot compute a checksum");
  }
  std::string hex;
  for (const unsigned char byte : sum) hex += fmt::format("{:02x}", byte);
  return hex;
}

}  // namespace tf::core
