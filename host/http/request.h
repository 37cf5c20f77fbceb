#pragma once

#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>

#include "host/http/limits.h"

namespace tf::http {

struct Peer {
  std::string address;  // "unix" on a Unix socket
  bool is_local = false;

  bool is_tcp() const { return address != "unix"; }
};

struct Request {
  std::string method;
  std::string path;                                         // as usual_path gives it
  std::map<std::string, std::string, std::less<>> headers;  // names in lower case
  std::string body;
  bool keep_alive = false;
  bool takes_chunks = true;  // false for HTTP/1.0
  Peer peer = {};

  // Empty when absent.
  std::string_view header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

// A request that is refused with this status.
class StatusError : public std::runtime_error {
 public:
  StatusError(int status, const std::string& message) : std::runtime_error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

inline StatusError body_too_large() {
  return {413, "the request's body is larger than " + std::to_string(kMaxBodyBytes >> 20) + " MiB"};
}

inline StatusError out_of_memory() { return {503, "the server has run out of memory for this request"}; }

}  // namespace tf::http
