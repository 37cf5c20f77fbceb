// Beast asserts that five bytes of a last chunk are there, but needs fewer: a client could abort a debug build.
#define BOOST_DISABLE_ASSERTS

#include "host/http/request_reader.h"

#include <algorithm>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/beast/http/string_body.hpp>
#include <stdexcept>
#include <utility>

#include "core/util/ascii.h"
#include "host/http/paths.h"

namespace tf::http {
namespace {

namespace beast = boost::beast;

// Takes memory as the bytes come, and not when their number is announced.
struct Body : beast::http::string_body {
  struct reader : beast::http::string_body::reader {  // NOLINT(readability-identifier-naming): Beast's name
    using beast::http::string_body::reader::reader;
    static void init(const boost::optional<uint64_t>&, beast::error_code& error) { error = {}; }
  };
};

StatusError refusal(const beast::error_code& error) {
  if (error == beast::http::error::body_limit) return body_too_large();
  if (error == beast::http::error::header_limit) {
    return {431, "the request's headers are larger than " + std::to_string(kMaxHeaderBytes >> 10) + " KiB"};
  }
  return {400, "malformed HTTP request: " + error.message()};
}

}  // namespace

struct RequestReader::Parser : beast::http::request_parser<Body> {
  Parser() {
    header_limit(kMaxHeaderBytes);
    body_limit(kMaxBodyBytes);
  }

  size_t feed(std::string_view bytes, beast::error_code& error) {
    try {
      return put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
    } catch (const std::length_error&) {  // a trailer of 64 KiB
      throw refusal(beast::http::error::header_limit);
    }
  }
};

RequestReader::RequestReader() : parser_(std::make_unique<Parser>()) {}
RequestReader::~RequestReader() = default;

std::optional<Request> RequestReader::next() {
  // Some clients send an empty line after a body.
  size_t used = parser_->got_some() ? 0 : std::min(input_.find_first_not_of("\r\n"), input_.size());
  while (used < input_.size() && !parser_->is_done()) {
    beast::error_code error;
    used += parser_->feed(std::string_view(input_).substr(used), error);
    if (error == beast::http::error::need_more) break;
    if (error) throw refusal(error);
  }
  input_.erase(0, used);
  if (!parser_->is_done()) {
    // Beast's own limit covers neither a chunk's size line nor trailers.
    if (input_.size() > kMaxHeaderBytes) throw refusal(beast::http::error::header_limit);
    return std::nullopt;
  }
  Request request = head();
  request.body = std::move(parser_->get().body());
  parser_ = std::make_unique<Parser>();
  return request;
}

bool RequestReader::has_begun() const { return !input_.empty() || parser_->got_some(); }

bool RequestReader::has_head() const { return parser_->is_header_done(); }

Request RequestReader::head() const {
  const auto& message = parser_->get();
  Request request;
  if (message.target().empty()) return request;
  request.method = std::string(message.method_string());
  request.path = usual_path(message.target());
  for (const auto& field : message) {
    request.headers[core::lower_ascii(field.name_string())] = std::string(field.value());
  }
  request.takes_chunks = message.version() >= 11;
  request.keep_alive = request.takes_chunks && message.keep_alive();
  return request;
}

size_t RequestReader::body_bytes() const { return parser_->get().body().size(); }

void RequestReader::clear() {
  input_ = {};
  parser_ = std::make_unique<Parser>();
}

std::string reason_phrase(int status) {
  return std::string(beast::http::obsolete_reason(beast::http::int_to_status(status)));
}

}  // namespace tf::http
