#include "host/page/page.h"

#include <fmt/core.h>

#include <random>
#include <string>
#include <string_view>
#include <utility>

namespace tf::host {

extern const char* const kPageDocument;

// The policy lets nothing run but the page's own script, nothing load, and no string become markup.
http::Response web_page() {
  constexpr std::string_view kPlace = "NONCE";
  std::random_device entropy;
  const std::string nonce = fmt::format("{:08x}{:08x}{:08x}{:08x}", entropy(), entropy(), entropy(), entropy());
  std::string document = kPageDocument;
  document.replace(document.find(kPlace), kPlace.size(), nonce);
  return {.body = std::move(document),
          .content_type = "text/html; charset=utf-8",
          .extra_headers = fmt::format(
              "Content-Security-Policy: default-src 'none'; script-src 'nonce-{}'; style-src 'unsafe-inline'; "
              "img-src data:; media-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
              "frame-ancestors 'none'; require-trusted-types-for 'script'\r\nCache-Control: "
              "no-store\r\nX-Content-Type-Options: nosniff\r\n",
              nonce)};
}

}  // namespace tf::host
