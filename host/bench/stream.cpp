#include "host/bench/stream.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <chrono>
#include <future>
#include <stdexcept>
#include <thread>

#include "host/bench/lookup.h"

namespace tf::bench {
namespace {

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

bool has_text(const boost::json::value& event) {
  constexpr const char* kPlaces[] = {"/choices/0/text", "/choices/0/delta/content",
                                     "/choices/0/delta/reasoning_content", "/choices/0/delta/reasoning"};
  return std::ranges::any_of(kPlaces, [&](const char* place) { return !text_at(event, place).value_or("").empty(); });
}

void take_event(std::string_view data, double at, StreamResult& stream) {
  boost::system::error_code malformed;
  const boost::json::value event = boost::json::parse(data, malformed);
  if (malformed) throw std::runtime_error("an event is not JSON");
  if (const boost::json::value* error = value_at(event, "/error")) {
    throw std::runtime_error(text_at(*error, "/message").value_or(boost::json::serialize(*error)));
  }

  if (const boost::json::array* ids = array_at(event, "/choices/0/token_ids"); ids != nullptr && !ids->empty()) {
    stream.chunks.push_back({at, static_cast<double>(ids->size())});
  } else if (has_text(event)) {
    stream.chunks.push_back({at});
  }
  stream.content += text_at(event, "/choices/0/delta/content").value_or("");
  stream.tokens = number_at(event, "/usage/completion_tokens").value_or(stream.tokens);
  stream.prompt_tokens = number_at(event, "/usage/prompt_tokens").value_or(stream.prompt_tokens);
  stream.cached_tokens = number_at(event, "/usage/prompt_tokens_details/cached_tokens").value_or(stream.cached_tokens);
  if (const auto seconds = number_at(event, "/tensorfold/prefill_seconds")) stream.prefill_seconds = seconds;
  for (const char* place : {"/tensorfold/token_sha", "/tensorfold/token_sha256"}) {
    stream.token_hash = text_at(event, place).value_or(stream.token_hash);
  }
}

// The value of a server-sent event's data line, and nothing for any other line.
std::string_view data_of(std::string_view line) {
  constexpr std::string_view kField = "data:";
  if (!line.starts_with(kField)) return {};
  line.remove_prefix(kField.size());
  if (line.starts_with(' ')) line.remove_prefix(1);
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

}  // namespace

StreamResult run_stream(const Endpoint& endpoint, const Post& request) {
  StreamResult stream;
  std::string unread;
  bool done = false;
  const auto take_bytes = [&](std::string_view bytes) {
    const double at = now();
    unread += bytes;
    size_t begin = 0;
    for (size_t end = unread.find('\n'); end != std::string::npos; begin = end + 1, end = unread.find('\n', begin)) {
      const std::string_view data = data_of(std::string_view(unread).substr(begin, end - begin));
      done = done || data == "[DONE]";
      if (!done && !data.empty()) take_event(data, at, stream);
    }
    unread.erase(0, begin);
  };

  stream.sent_at = now();
  try {
    endpoint.post(request.path, request.body, take_bytes);
    if (!done) throw std::runtime_error("the stream ended without [DONE]");
    if (stream.prompt_tokens <= 0 || stream.tokens <= 0) throw std::runtime_error("the stream gave no usage");
  } catch (const std::runtime_error& error) {
    stream.error = *error.what() != '\0' ? error.what() : "an error without a message";
  }
  stream.ended_at = now();
  return stream;
}

std::vector<StreamResult> run_streams(const Endpoint& endpoint, std::span<const Post> requests) {
  std::vector<StreamResult> streams(requests.size());
  std::vector<std::jthread> threads;
  // Declared after the threads: if one cannot start, this is destroyed first and lets the others go.
  std::promise<void> start;
  const std::shared_future<void> started = start.get_future();
  for (size_t i = 0; i < requests.size(); ++i) {
    threads.emplace_back([&, i, started] {
      started.wait();
      streams[i] = run_stream(endpoint, requests[i]);
    });
  }
  start.set_value();
  threads.clear();
  return streams;
}

}  // namespace tf::bench
