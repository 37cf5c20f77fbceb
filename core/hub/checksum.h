#pragma once

#include <string_view>

namespace tf::core {

// The hub's ETag is a large file's SHA-256, or a small one's id in Git. One of another form says nothing, and fits.
bool fits_etag(std::string_view bytes, std::string_view etag);

}  // namespace tf::core
