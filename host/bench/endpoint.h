#pragma once

#include <boost/json/value.hpp>
#include <functional>
#include <string>
#include <string_view>

namespace tf::bench {

// A server, reached by blocking HTTP/1.1 on a new connection each time; any thread may call it. A failure to connect,
// a status other than 200, a body cut short and a long silence all throw std::runtime_error.
class Endpoint {
 public:
  using Sink = std::function<void(std::string_view bytes)>;

  // `url` is http://HOST[:PORT][/PREFIX], with or without a final /v1.
  Endpoint(std::string_view url, std::string api_key, int timeout_seconds);

  boost::json::value get(std::string_view path) const;
  boost::json::value post(std::string_view path, const std::string& body) const;
  // Hands over the reply's bytes as they arrive.
  void post(std::string_view path, const std::string& body, const Sink& sink) const;

 private:
  // An empty body makes it a GET.
  void exchange(std::string_view path, const std::string& body, const Sink& sink) const;
  boost::json::value exchange_json(std::string_view path, const std::string& body) const;

  std::string authority_;
  std::string host_;
  std::string port_ = "80";
  std::string prefix_;
  std::string api_key_;
  int timeout_seconds_;
};

}  // namespace tf::bench
