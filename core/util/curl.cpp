#include "core/util/curl.h"

#include <stdexcept>
#include <utility>

namespace tf::core {

Curl::Curl(const std::string& url) {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  check(kStarted);
  handle_.reset(curl_easy_init());
  if (!handle_) throw std::bad_alloc();
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
  set(CURLOPT_USERAGENT, TF_USER_AGENT);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_ERRORBUFFER, error_.data());
  set(CURLOPT_WRITEFUNCTION, &take_bytes);
  set(CURLOPT_WRITEDATA, this);
  set(CURLOPT_XFERINFOFUNCTION, &take_progress);
  set(CURLOPT_XFERINFODATA, this);
  set(CURLOPT_NOPROGRESS, 0L);
}

void Curl::add_header(const std::string& line) {
  curl_slist* list = curl_slist_append(headers_.get(), line.c_str());
  if (list == nullptr) throw std::bad_alloc();
  if (!headers_) headers_.reset(list);
  set(CURLOPT_HTTPHEADER, list);
}

CURLcode Curl::perform(OnBytes on_bytes, std::function<void()> on_wait) {
  on_bytes_ = std::move(on_bytes);
  on_wait_ = std::move(on_wait);
  const CURLcode code = curl_easy_perform(handle_.get());
  if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
  return code;
}

long Curl::status() const {
  long status = 0;
  check(curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &status));
  return status;
}

std::optional<std::string> Curl::header(const char* name) const {
  curl_header* found = nullptr;
  if (curl_easy_header(handle_.get(), name, 0, CURLH_HEADER, -1, &found) != CURLHE_OK) return std::nullopt;
  return found->value;
}

std::optional<std::string> Curl::redirect_url() const {
  const char* url = nullptr;
  check(curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &url));
  if (url == nullptr) return std::nullopt;
  return url;
}

std::string Curl::explain(CURLcode code) const { return error_[0] != '\0' ? error_.data() : curl_easy_strerror(code); }

void Curl::check(CURLcode code) {
  if (code != CURLE_OK) throw std::runtime_error(std::string("libcurl: ") + curl_easy_strerror(code));
}

size_t Curl::take_bytes(char* data, size_t size, size_t count, void* self) {
  Curl& curl = *static_cast<Curl*>(self);
  return curl.succeeds([&] { curl.on_bytes_({data, size * count}); }) ? size * count : 0;
}

int Curl::take_progress(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  Curl& curl = *static_cast<Curl*>(self);
  return !curl.on_wait_ || curl.succeeds(curl.on_wait_) ? 0 : 1;
}

// An exception must not unwind through libcurl.
bool Curl::succeeds(const std::function<void()>& callback) noexcept {
  try {
    callback();
    return true;
  } catch (...) {
    thrown_ = std::current_exception();
    return false;
  }
}

}  // namespace tf::core
