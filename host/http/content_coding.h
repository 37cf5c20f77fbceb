// Compressed bodies.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace tf::http {

enum class Coding : uint8_t { kNone, kGzip, kZstd, kUnsupported };

// From a Content-Encoding header. Some clients put a character set there, so a word that is no coding counts as none.
Coding coding_named(std::string_view header);

// Gives what a gzip or zstd body unpacks to, a piece at a time, for as long as `take` returns true. Returns whether
// that was all. Throws StatusError if the body is damaged or cut off.
bool unpack(Coding coding, std::string_view body, const std::function<bool(std::string_view)>& take);

}  // namespace tf::http
