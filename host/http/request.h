#pragma once

#include <map>
#include <stdexcept>
#include <string>

namespace tf::http {

struct Request {
  std::string method;
  std::string path;                            // without its query
  std::map<std::string, std::string> headers;  // names in lower case
  std::string body;
  bool keep_alive = false;
  bool takes_chunks = true;  // false for HTTP/1.0
};

// A request that is refused with this status.
class StatusError : public std::runtime_error {
 public:
  StatusError(int status, const std::string& message) : std::runtime_error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

}  // namespace tf::http
