// build: host/http/content_coding.cpp -lz -lzstd
#include "host/http/content_coding.h"

#include "host/http/request.h"
#include "tests/fuzz/fuzz.h"

// The input is tried as the header, and as a body in either coding.
void fuzz(std::string_view input) {
  using namespace tf::http;
  coding_named(input);
  for (const Coding coding : {Coding::kGzip, Coding::kZstd}) {
    constexpr size_t kMostBytes = 1 << 20;
    size_t bytes = 0;
    try {
      const bool is_whole =
          unpack(coding, input, [&](std::string_view piece) { return (bytes += piece.size()) <= kMostBytes; });
      require(is_whole == (bytes <= kMostBytes));
    } catch (const StatusError& error) {
      require(error.status() == 400);
    }
  }
}
