#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "host/bench/endpoint.h"

namespace tf::bench {

struct Post {
  std::string path;
  std::string body;

  auto operator<=>(const Post&) const = default;
};

// An event that carried text, reasoning or token ids.
struct Chunk {
  double at = 0;
  double tokens = 1;  // a guess, unless the server sent ids
};

// What came of one streamed request. Times are seconds on a steady clock.
struct StreamResult {
  double sent_at = 0;
  std::vector<Chunk> chunks;
  double ended_at = 0;
  double tokens = 0;  // these three are from the usage
  double prompt_tokens = 0;
  double cached_tokens = 0;
  std::optional<double> prefill_seconds;
  std::string content;     // of a chat's answer
  std::string token_hash;  // empty if the server gave none
  std::string error;       // empty only if the stream had no error, gave its usage and ended with [DONE]

  // A reply whose tokens all print as nothing has no chunks.
  double time_to_first_token() const { return (chunks.empty() ? ended_at : chunks.front().at) - sent_at; }
};

StreamResult run_stream(const Endpoint& endpoint, const Post& request);

// Starts them all at the same moment.
std::vector<StreamResult> run_streams(const Endpoint& endpoint, std::span<const Post> requests);

}  // namespace tf::bench
