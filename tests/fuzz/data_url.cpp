// build: core/media/data_url.cpp
#include "core/media/data_url.h"

#include "tests/fuzz/fuzz.h"

void fuzz(std::string_view input) {
  using namespace tf::core;
  require(decode_base64(encode_base64(input)) == input);
  size_t bytes = 0;
  for (const std::string& file : decode_data_url(input)) bytes += file.size();
  require(bytes > 0 && bytes < input.size());
}
