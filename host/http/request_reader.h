#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "host/http/limits.h"
#include "host/http/request.h"

namespace tf::http {

// Cuts the bytes of one connection into requests.
class RequestReader {
 public:
  RequestReader();
  ~RequestReader();

  void append(std::string_view bytes) { input_ += bytes; }
  size_t unread_bytes() const { return input_.size(); }

  // The next request, if it is all here. Throws StatusError, after which the reader is of no more use.
  std::optional<Request> next();

  // Of the request that `next` could not yet give, or has refused.
  bool has_begun() const;
  bool has_head() const;
  Request head() const;
  size_t body_bytes() const;

  // Frees all that it holds.
  void clear();

 private:
  struct Parser;

  std::string input_;
  std::unique_ptr<Parser> parser_;
};

// "Not Found" for 404.
std::string reason_phrase(int status);

}  // namespace tf::http
