// build: host/http/request_reader.cpp host/http/paths.cpp
#include <vector>

#include "host/http/request_reader.h"
#include "tests/fuzz/fuzz.h"

namespace {

// Each request in short, up to the first refusal.
std::vector<std::string> read_in_steps(std::string_view input, size_t step) {
  tf::http::RequestReader reader;
  std::vector<std::string> requests;
  try {
    for (size_t at = 0; at < input.size(); at += step) {
      reader.append(input.substr(at, step));
      while (const auto request = reader.next()) {
        // Some are sent back in headers.
        for (const auto& [name, value] : request->headers) require(value.find_first_of("\r\n") == std::string::npos);
        requests.push_back(request->method + " " + request->path + " " + request->body);
      }
      require(reader.body_bytes() <= input.size());
      if (reader.has_head()) require(!reader.head().method.empty());
    }
  } catch (const tf::http::StatusError& error) {
    require(error.status() / 100 == 4);
    reader.head();
  }
  return requests;
}

}  // namespace

void fuzz(std::string_view input) {
  require(read_in_steps(input, input.size()) == read_in_steps(input, 1 + input.size() % 7));
}
