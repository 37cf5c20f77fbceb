#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "host/http/request.h"

namespace tf::http {

inline constexpr size_t kMaxHeaderBytes = size_t{64} << 10;
inline constexpr size_t kMaxBodyBytes = size_t{512} << 20;

// Cuts the bytes of one connection into requests.
class RequestReader {
 public:
  RequestReader();
  ~RequestReader();

  void append(std::string_view bytes) { input_ += bytes; }
  size_t unread_bytes() const { return input_.size(); }

  // The next request, if it is all here. Throws StatusError, after which the reader is of no more use.
  std::optional<Request> next();

  // True once for a request whose sender awaits "100 Continue" before it sends the body.
  bool take_continue();

 private:
  struct Parser;

  std::string input_;
  std::unique_ptr<Parser> parser_;
};

// "Not Found" for 404.
std::string reason_phrase(int status);

}  // namespace tf::http
