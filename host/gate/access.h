#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/gate/options.h"
#include "host/http/exchange.h"

namespace tf::host {

// Who may ask for what. Any thread may call it.
class Access {
 public:
  // Throws InputError.
  explicit Access(const GateOptions& options);

  bool has_keys() const { return !key_digests_.empty(); }
  size_t key_count() const { return key_digests_.size(); }

  // The answer to a request that may go no further: a refusal, or what a browser asks before a cross-origin request.
  std::optional<http::Response> screen(const http::Request& head) const;
  // What stands for the request's key, and does not give it away. Empty without a valid one.
  std::string client_of(const http::Request& head) const;
  // Header lines for every answer to this request, which let a listed origin's page read it.
  std::string cors_headers(const http::Request& head) const;

 private:
  bool is_own_host(std::string_view host) const;
  bool is_listed(std::string_view origin) const;
  bool needs_key(std::string_view path) const;
  bool is_key(std::string_view candidate) const;

  std::vector<std::string> key_digests_;
  std::vector<std::string> origins_;
  std::vector<std::string> hosts_;
  bool metrics_open_;
};

}  // namespace tf::host
