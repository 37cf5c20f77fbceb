// By OpenSSL, which libcurl loads anyway: it uses the processor's hash instructions, and weights run to many gigabytes.
#include "core/hub/checksum.h"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <array>
#include <memory>
#include <stdexcept>
#include <string>

namespace tf::core {
namespace {

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;

std::string digest(const EVP_MD* kind, std::string_view prefix, std::string_view bytes) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned length = 0;
  if (!state || EVP_DigestInit_ex(state.get(), kind, nullptr) != 1 ||
      EVP_DigestUpdate(state.get(), prefix.data(), prefix.size()) != 1 ||
      EVP_DigestUpdate(state.get(), bytes.data(), bytes.size()) != 1 ||
      EVP_DigestFinal_ex(state.get(), sum.data(), &length) != 1) {
    throw std::runtime_error("OpenSSL cannot compute a checksum");
  }
  std::string hex;
  for (unsigned i = 0; i < length; ++i) hex += fmt::format("{:02x}", sum[i]);
  return hex;
}

}  // namespace

bool fits_etag(std::string_view bytes, std::string_view etag) {
  if (etag.find_first_not_of("0123456789abcdef") != std::string_view::npos) return true;
  const std::string git_prefix = fmt::format("blob {}", bytes.size()) + '\0';
  if (etag.size() == kSha1Digits) return digest(EVP_sha1(), git_prefix, bytes) == etag;
  if (etag.size() != kSha256Digits) return true;
  return digest(EVP_sha256(), {}, bytes) == etag || digest(EVP_sha256(), git_prefix, bytes) == etag;
}

}  // namespace tf::core
