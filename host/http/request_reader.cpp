#include "host/http/request_reader.h"

#include <algorithm>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/beast/http/string_body.hpp>
#include <cctype>
#include <utility>

namespace tf::http {
namespace {

namespace beast = boost::beast;
using Message = beast::http::request<beast::http::string_body>;

StatusError refusal(const beast::error_code& error) {
  if (error == beast::http::error::body_limit) {
    return {413, "the request's body is larger than " + std::to_string(kMaxBodyBytes >> 20) + " MiB"};
  }
  if (error == beast::http::error::header_limit) {
    return {431, "the request's headers are larger than " + std::to_string(kMaxHeaderBytes >> 10) + " KiB"};
  }
  return {400, "malformed HTTP request: " + error.message()};
}

Request to_request(Message message) {
  Request request;
  request.method = std::string(message.method_string());
  request.path = std::string(message.target().substr(0, message.target().find('?')));
  for (const auto& field : message) {
    std::string name(field.name_string());
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    request.headers[name] = std::string(field.value());
  }
  request.body = std::move(message.body());
  request.takes_chunks = message.version() >= 11;
  request.keep_alive = request.takes_chunks && message.keep_alive();
  return request;
}

}  // namespace

struct RequestReader::Parser : beast::http::request_parser<beast::http::string_body> {
  Parser() {
    header_limit(kMaxHeaderBytes);
    body_limit(kMaxBodyBytes);
  }
  bool continued = false;
};

RequestReader::RequestReader() : parser_(std::make_unique<Parser>()) {}
RequestReader::~RequestReader() = default;

std::optional<Request> RequestReader::next() {
  size_t used = 0;
  while (used < input_.size() && !parser_->is_done()) {
    beast::error_code error;
    used += parser_->put(boost::asio::const_buffer(input_.data() + used, input_.size() - used), error);
    if (error == beast::http::error::need_more) break;
    if (error) throw refusal(error);
  }
  input_.erase(0, used);
  if (!parser_->is_done()) {
    // Beast's own limit covers neither a chunk's size line nor trailers.
    if (input_.size() > kMaxHeaderBytes) throw refusal(beast::http::error::header_limit);
    return std::nullopt;
  }
  return to_request(std::exchange(parser_, std::make_unique<Parser>())->release());
}

bool RequestReader::take_continue() {
  if (!parser_->is_header_done() || std::exchange(parser_->continued, true)) return false;
  return beast::iequals(parser_->get()[beast::http::field::expect], "100-continue");
}

std::string reason_phrase(int status) {
  return std::string(beast::http::obsolete_reason(beast::http::int_to_status(status)));
}

}  // namespace tf::http
