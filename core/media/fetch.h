#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "core/media/address.h"
#include "core/media/cancel.h"

namespace tf::core {

struct FetchOptions {
  std::vector<AddressRange> allowed;  // private and other special addresses that may be reached all the same
  uint64_t max_bytes = uint64_t{256} << 20;
  std::chrono::milliseconds timeout = std::chrono::seconds(30);  // for all of it, redirects included
  uint32_t max_redirects = 5;
};

// The body at an http(s) URL that a client chose. Blocks. It never goes through a proxy, which would hide the address
// that is reached. Throws InputError.
std::string fetch_url(const std::string& url, const FetchOptions& options, const IsCancelled& is_cancelled = {});

}  // namespace tf::core
