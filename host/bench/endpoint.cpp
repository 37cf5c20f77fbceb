#include "host/bench/endpoint.h"

#include <poll.h>

#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/json/parse.hpp>
#include <cerrno>
#include <stdexcept>
#include <utility>

#include "host/bench/lookup.h"

namespace tf::bench {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Socket = asio::ip::tcp::socket;
using Parser = http::response_parser<http::string_body>;

constexpr size_t kReadBytes = 1 << 16;
constexpr size_t kMaxBodyBytes = size_t{1} << 30;

// Asio's blocking reads have no time limit of their own.
void await_bytes(Socket& socket, int timeout_seconds) {
  pollfd watched{socket.native_handle(), POLLIN, 0};
  int ready = 0;
  do {
    ready = poll(&watched, 1, timeout_seconds * 1000);
  } while (ready < 0 && errno == EINTR);
  if (ready == 0) throw std::runtime_error("the server was silent for " + std::to_string(timeout_seconds) + " s");
}

void read_more(Socket& socket, boost::beast::flat_buffer& input, Parser& parser) {
  boost::system::error_code error;
  input.commit(socket.read_some(input.prepare(kReadBytes), error));
  if (error == asio::error::eof && parser.is_header_done()) parser.put_eof(error);
  while (!error && input.size() > 0 && !parser.is_done()) input.consume(parser.put(input.data(), error));
  if (error && error != http::error::need_more) throw std::runtime_error("the reply broke off: " + error.message());
}

std::string error_message(const std::string& body) {
  boost::system::error_code ignored;
  return text_at(boost::json::parse(body, ignored), "/error/message").value_or(body.substr(0, 200));
}

}  // namespace

Endpoint::Endpoint(std::string_view url, std::string api_key, int timeout_seconds)
    : api_key_(std::move(api_key)), timeout_seconds_(timeout_seconds) {
  constexpr std::string_view kScheme = "http://";
  if (!url.starts_with(kScheme)) throw std::runtime_error("the URL must start with http:// (TLS is not supported)");
  url.remove_prefix(kScheme.size());
  for (const std::string_view suffix : {"/", "/v1"}) {
    if (url.ends_with(suffix)) url.remove_suffix(suffix.size());
  }
  host_ = authority_ = url.substr(0, url.find('/'));
  prefix_ = url.substr(authority_.size());
  if (const size_t colon = host_.rfind(':'); colon != std::string::npos && !host_.ends_with(']')) {
    port_ = host_.substr(colon + 1);
    host_.resize(colon);
  }
  if (host_.starts_with('[')) host_ = host_.substr(1, host_.size() - 2);
  if (host_.empty()) throw std::runtime_error("the URL names no host");
}

void Endpoint::exchange(std::string_view path, const std::string& body, const Sink& sink) const {
  asio::io_context context;
  Socket socket(context);
  boost::system::error_code error;
  const auto addresses = asio::ip::tcp::resolver(context).resolve(host_, port_, error);
  if (!error) asio::connect(socket, addresses, error);
  if (error) throw std::runtime_error("cannot connect to " + authority_ + ": " + error.message());
  socket.set_option(asio::ip::tcp::no_delay(true));

  http::request<http::string_body> request(body.empty() ? http::verb::get : http::verb::post,
                                           prefix_ + std::string(path), 11, body);
  request.set(http::field::host, authority_);
  request.set(http::field::content_type, "application/json");
  if (!api_key_.empty()) request.set(http::field::authorization, "Bearer " + api_key_);
  request.keep_alive(false);
  request.prepare_payload();
  http::write(socket, request, error);
  if (error) throw std::runtime_error("cannot send the request: " + error.message());

  Parser parser;
  parser.body_limit(kMaxBodyBytes);
  boost::beast::flat_buffer input;
  auto& response = parser.get();
  while (!parser.is_done()) {
    await_bytes(socket, timeout_seconds_);
    read_more(socket, input, parser);
    if (parser.is_header_done() && response.result() == http::status::ok) sink(std::exchange(response.body(), {}));
  }
  if (response.result() != http::status::ok) {
    throw std::runtime_error("HTTP " + std::to_string(response.result_int()) + " from " + std::string(path) + ": " +
                             error_message(response.body()));
  }
}

boost::json::value Endpoint::exchange_json(std::string_view path, const std::string& body) const {
  std::string text;
  exchange(path, body, [&](std::string_view bytes) { text += bytes; });
  boost::system::error_code error;
  boost::json::value reply = boost::json::parse(text, error);
  if (error) throw std::runtime_error("the reply from " + std::string(path) + " is not JSON");
  return reply;
}

boost::json::value Endpoint::get(std::string_view path) const { return exchange_json(path, {}); }

boost::json::value Endpoint::post(std::string_view path, const std::string& body) const {
  return exchange_json(path, body);
}

void Endpoint::post(std::string_view path, const std::string& body, const Sink& sink) const {
  exchange(path, body, sink);
}

}  // namespace tf::bench
