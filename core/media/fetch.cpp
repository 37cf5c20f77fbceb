#include "core/media/fetch.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>

#include "core/util/bytes.h"
#include "core/util/curl.h"

namespace tf::core {
namespace {

constexpr size_t kMaxUrlBytes = 16384;

struct Gate {
  std::span<const AddressRange> allowed;
  bool refused = false;  // the last address that was tried
};

std::optional<Address> address_of(const curl_sockaddr& peer) {
  // `addr` is the start of a larger buffer.
  const auto* bytes = reinterpret_cast<const uint8_t*>(&peer) + offsetof(curl_sockaddr, addr);
  Address address{};
  if (peer.family == AF_INET6) {
    std::memcpy(address.data(), bytes + offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr));
  } else if (peer.family == AF_INET) {
    address[10] = address[11] = 0xff;
    std::memcpy(&address[12], bytes + offsetof(sockaddr_in, sin_addr), sizeof(in_addr));
  } else {
    return std::nullopt;
  }
  return address;
}

// Every connection starts here, with the name already resolved, so neither a redirect nor a changing DNS answer nor
// an odd spelling of an address gets round the check.
curl_socket_t open_socket(void* context, curlsocktype /*purpose*/, curl_sockaddr* peer) {
  Gate& gate = *static_cast<Gate*>(context);
  const std::optional<Address> address = address_of(*peer);
  gate.refused = !address || !may_connect(*address, gate.allowed);
  return gate.refused ? CURL_SOCKET_BAD : socket(peer->family, peer->socktype | SOCK_CLOEXEC, peer->protocol);
}

[[noreturn]] void refuse(std::string_view cause) { throw InputError(fmt::format("cannot fetch the URL: {}", cause)); }

std::string too_large(const FetchOptions& options) {
  return fmt::format("the file is larger than the limit of {}", format_bytes(options.max_bytes));
}

std::string explain_failure(CURLcode code, const Curl& curl, const Gate& gate, const FetchOptions& options) {
  if (code == CURLE_COULDNT_CONNECT && gate.refused) {
    return "it leads to a private, loopback or otherwise special address, which --vision-allow-address does not list";
  }
  switch (code) {
    case CURLE_FILESIZE_EXCEEDED:
      return too_large(options);
    case CURLE_OPERATION_TIMEDOUT:
      return fmt::format("it took longer than {:g} s", std::chrono::duration<double>(options.timeout).count());
    case CURLE_TOO_MANY_REDIRECTS:
      return fmt::format("it redirects more than {} times", options.max_redirects);
    case CURLE_UNSUPPORTED_PROTOCOL:
      return "it leads to something other than http or https";
    case CURLE_HTTP_RETURNED_ERROR:
    case CURLE_OK:
      return fmt::format("its server answered with status {}", curl.status());
    default:
      return curl.explain(code);
  }
}

}  // namespace

std::string fetch_url(const std::string& url, const FetchOptions& options, const IsCancelled& is_cancelled) {
  if (url.size() > kMaxUrlBytes) refuse(fmt::format("it is longer than {} characters", kMaxUrlBytes));
  if (url.find('\0') != std::string::npos) refuse("it holds a null character");
  Gate gate{options.allowed};
  Curl curl(url);
  curl.set(CURLOPT_PROXY, "");
  curl.set(CURLOPT_OPENSOCKETFUNCTION, &open_socket);
  curl.set(CURLOPT_OPENSOCKETDATA, &gate);
  curl.set(CURLOPT_FOLLOWLOCATION, 1L);
  curl.set(CURLOPT_MAXREDIRS, static_cast<long>(options.max_redirects));
  curl.set(CURLOPT_TIMEOUT_MS, static_cast<long>(options.timeout.count()));
  curl.set(CURLOPT_MAXFILESIZE_LARGE, static_cast<curl_off_t>(options.max_bytes));
  curl.set(CURLOPT_FAILONERROR, 1L);
  curl.set(CURLOPT_ACCEPT_ENCODING, "gzip");
  // A server that chooses among formats must not choose AVIF.
  curl.add_header("Accept: image/png,image/jpeg,image/webp,video/*,*/*;q=0.5");

  std::string body;
  const CURLcode code = curl.perform(
      [&](std::string_view bytes) {
        if (bytes.size() > options.max_bytes - body.size()) refuse(too_large(options));
        body += bytes;
      },
      [&] { throw_if_cancelled(is_cancelled); });
  if (code != CURLE_OK || curl.status() / 100 != 2) refuse(explain_failure(code, curl, gate, options));
  return body;
}

}  // namespace tf::core
