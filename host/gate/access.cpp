#include "host/gate/access.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/checkpoint/document.h"
#include "core/util/ascii.h"
#include "core/util/error.h"
#include "core/util/sha256.h"
#include "host/api/errors.h"

namespace tf::host {
namespace {

// A comment starts a line or follows white space, so a key may hold a '#'.
std::string_view without_comment(std::string_view line) {
  size_t at = line.find('#');
  while (at != 0 && at != std::string_view::npos && line[at - 1] != ' ' && line[at - 1] != '\t')
    at = line.find('#', at + 1);
  return line.substr(0, at);
}

std::vector<std::string> read_keys(const std::string& file) {
  const std::string text = core::read_document(file);
  std::vector<std::string> keys;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view key = core::trim_ascii(without_comment(core::take_until(rest, '\n')));
    if (!key.empty()) keys.emplace_back(key);
  }
  if (keys.empty()) throw core::InputError(fmt::format("--api-key-file {} holds no key", file));
  return keys;
}

// A star stands for a whole host, for the names under a domain, or for a port. Anywhere else it would match strangers.
bool has_sound_star(std::string_view site) {
  const size_t star = site.find('*');
  if (star == std::string_view::npos) return true;
  return star == site.rfind('*') && (site == "*" || site.starts_with("*.") || site.ends_with(":*"));
}

bool matches(std::string_view pattern, std::string_view origin) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == origin;
  return origin.size() >= pattern.size() && origin.starts_with(pattern.substr(0, star)) &&
         origin.ends_with(pattern.substr(star + 1));
}

// As a browser writes it.
std::string normal_origin(std::string_view given) {
  if (given.ends_with('/')) given.remove_suffix(1);
  const size_t scheme_end = given.find("://");
  if (given != "*" && (scheme_end == std::string::npos || given.find('/', scheme_end + 3) != std::string::npos)) {
    throw core::InputError(
        fmt::format("--cors takes an origin, such as https://chat.example:3000, or *, not {}", given));
  }
  if (given != "*" && (given.find('*') < scheme_end || !has_sound_star(given.substr(scheme_end + 3)))) {
    throw core::InputError(fmt::format(
        "--cors takes a * only as in chrome-extension://*, https://*.example.com or http://localhost:*, not {}",
        given));
  }
  return core::lower_ascii(given);
}

std::string host_name(std::string_view host) {
  host = host.substr(0, host.starts_with('[') ? host.find(']') + 1 : host.find(':'));
  if (host.ends_with('.')) host.remove_suffix(1);
  return core::lower_ascii(host);
}

std::string machine_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool lists(const std::vector<std::string>& list, std::string_view item) {
  return std::ranges::any_of(list, [&](const std::string& entry) { return entry == "*" || entry == item; });
}

bool is_same_origin(const http::Request& head) {
  const std::string origin = core::lower_ascii(head.header("origin"));
  const std::string host = core::lower_ascii(head.header("host"));
  return origin == "http://" + host || origin == "https://" + host;
}

std::string_view bearer_token(const http::Request& head) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view value = head.header("authorization");
  return core::starts_with_any_case(value, kScheme) ? core::trim_ascii(value.substr(kScheme.size())) : "";
}

// A proxy on this machine is a local peer, but its client need not be.
bool is_local_caller(const http::Request& head) {
  return head.peer.is_local && !head.headers.contains("x-forwarded-for") && !head.headers.contains("forwarded") &&
         !head.headers.contains("x-real-ip");
}

http::Response preflight(const http::Request& head) {
  return {.body = {},
          .content_type = "text/plain",
          .extra_headers = fmt::format("Access-Control-Allow-Methods: GET, POST\r\nAccess-Control-Allow-Headers: {}\r\n"
                                       "Access-Control-Allow-Private-Network: true\r\nAccess-Control-Max-Age: 600\r\n",
                                       head.header("access-control-request-headers"))};
}

}  // namespace

Access::Access(const GateOptions& options) : metrics_open_(options.metrics_open) {
  for (const std::string& key : options.api_keys) key_digests_.push_back(core::sha256_hex(key));
  if (!options.api_key_file.empty()) {
    for (const std::string& key : read_keys(options.api_key_file)) key_digests_.push_back(core::sha256_hex(key));
  }
  std::ranges::sort(key_digests_);
  key_digests_.erase(std::unique(key_digests_.begin(), key_digests_.end()), key_digests_.end());
  for (const std::string& origin : options.origins) origins_.push_back(normal_origin(origin));
  for (const std::string& host : options.hosts) hosts_.push_back(host_name(host));
  hosts_.push_back(host_name(machine_name()));
}

std::optional<http::Response> Access::screen(const http::Request& head) const {
  if (const std::string_view host = head.header("host"); head.peer.is_tcp() && !is_own_host(host)) {
    return error_response(head.path, 403,
                          fmt::format("this server does not go by the name {}; --allow-host adds one", host_name(host)),
                          "host_not_allowed");
  }
  if (head.headers.contains("origin") && !is_same_origin(head)) {
    if (!is_listed(head.header("origin"))) {
      return error_response(head.path, 403,
                            fmt::format("pages of {} may not use this server; --cors lets them", head.header("origin")),
                            "origin_not_allowed");
    }
    if (head.method == "OPTIONS") return preflight(head);
  }
  if (needs_key(head.path) && client_of(head).empty()) {
    http::Response response = error_response(
        head.path, 401, "a valid API key is required, as 'Authorization: Bearer KEY' or 'x-api-key: KEY'",
        "invalid_api_key");
    response.extra_headers = "WWW-Authenticate: Bearer\r\n";
    return response;
  }
  if ((head.path == "/v1/plugins/reload" || head.path == "/v1/plugins/rollback") && !has_keys() &&
      !is_local_caller(head)) {
    return error_response(head.path, 403,
                          "without --api-key, only a caller on the server's machine may reload or roll back");
  }
  return std::nullopt;
}

std::string Access::client_of(const http::Request& head) const {
  for (const std::string_view candidate : {bearer_token(head), head.header("x-api-key")}) {
    if (has_keys() && is_key(candidate)) return core::sha256_hex(candidate);
  }
  return {};
}

std::string Access::cors_headers(const http::Request& head) const {
  const std::string_view origin = head.header("origin");
  if (origin.empty() || !is_listed(origin)) return {};
  return fmt::format("Access-Control-Allow-Origin: {}\r\nAccess-Control-Expose-Headers: *\r\nVary: Origin\r\n", origin);
}

// A foreign page can point a name of its own at this machine, and is then of the same origin. It cannot do that with
// an address, nor with a name that no public name server answers for.
bool Access::is_own_host(std::string_view host) const {
  const std::string name = host_name(host);
  in_addr address{};
  return name.find('.') == std::string::npos || name.starts_with('[') ||
         inet_pton(AF_INET, name.c_str(), &address) == 1 || name.ends_with(".localhost") || name.ends_with(".local") ||
         name.ends_with(".internal") || lists(hosts_, name);
}

bool Access::is_listed(std::string_view origin) const {
  const std::string lower = core::lower_ascii(origin);
  return std::ranges::any_of(origins_, [&](const std::string& pattern) { return matches(pattern, lower); });
}

bool Access::needs_key(std::string_view path) const {
  return has_keys() && path != "/" && path != "/health" && !(metrics_open_ && path == "/metrics");
}

// Every byte of every digest is compared, so that the time taken says nothing of a key or of its length.
bool Access::is_key(std::string_view candidate) const {
  const std::string digest = core::sha256_hex(candidate);
  bool found = false;
  for (const std::string& key : key_digests_) found |= CRYPTO_memcmp(key.data(), digest.data(), digest.size()) == 0;
  return found;
}

}  // namespace tf::host
