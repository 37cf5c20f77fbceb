#pragma once

#include <curl/curl.h>

#include <array>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace tf::core {

// One request over http(s) and no other protocol, after a redirect either.
class Curl {
 public:
  using OnBytes = std::function<void(std::string_view)>;

  explicit Curl(const std::string& url);
  Curl(const Curl&) = delete;
  Curl& operator=(const Curl&) = delete;

  template <typename Value>
  void set(CURLoption option, Value value) {
    check(curl_easy_setopt(handle_.get(), option, value));
  }
  void add_header(const std::string& line);

  // `on_wait` is called at least once a second. What either of them throws ends the transfer and is thrown on.
  CURLcode perform(OnBytes on_bytes, std::function<void()> on_wait = {});

  // These are about the last response, and can be asked while its body arrives.
  long status() const;
  std::optional<std::string> header(const char* name) const;
  std::optional<std::string> redirect_url() const;

  std::string explain(CURLcode code) const;

 private:
  static void check(CURLcode code);
  static size_t take_bytes(char* data, size_t size, size_t count, void* self);
  static int take_progress(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t);
  bool succeeds(const std::function<void()>& callback) noexcept;

  OnBytes on_bytes_;
  std::function<void()> on_wait_;
  std::exception_ptr thrown_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{nullptr, curl_easy_cleanup};
};

}  // namespace tf::core
