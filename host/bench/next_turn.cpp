#include "host/bench/next_turn.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>
#include <vector>

#include "host/bench/workload.h"

namespace tf::bench {
namespace {

namespace json = boost::json;

constexpr size_t kWarmUpWords = 256;
constexpr size_t kQuestionWords = 16;
constexpr size_t kMessageWords = 200;
constexpr int kAnswerTokens = 32;

void add_message(json::array& messages, const char* role, const std::string& content) {
  messages.emplace_back(json::object{{"role", role}, {"content", content}});
}

// It ends with an answer.
json::array make_history(size_t words, std::mt19937_64& random) {
  json::array messages;
  const size_t count = 2 * std::max<size_t>(1, words / kMessageWords / 2);
  for (size_t i = 0; i < count; ++i)
    add_message(messages, i % 2 == 0 ? "user" : "assistant", random_words(words / count, random));
  return messages;
}

}  // namespace

Row run_next_turn(const Endpoint& endpoint, const Options& options, int length) {
  std::mt19937_64 random(std::random_device{}());
  Row row;
  int errors = 0;
  const auto ask = [&](json::array& messages, int tokens) {
    add_message(messages, "user", random_words(kQuestionWords, random));
    StreamResult stream = run_stream(endpoint, chat_request(options, messages, tokens));
    add_message(messages, "assistant", stream.content);
    if (!stream.error.empty()) {
      row.problems.insert(stream.error);
      ++errors;
    }
    return stream;
  };
  json::array messages = make_history(kWarmUpWords, random);
  const double words_per_token = ratio(kWarmUpWords + kQuestionWords, ask(messages, 1).prompt_tokens).value_or(1);
  messages = make_history(std::lround(length * words_per_token), random);
  const StreamResult first = ask(messages, kAnswerTokens);

  std::vector<Figure> counts, cached, waits;
  for (int repeat = 0; repeat < options.repeats && errors == 0; ++repeat) {
    std::this_thread::sleep_for(std::chrono::duration<double>(options.pause_seconds));
    const StreamResult stream = ask(messages, kAnswerTokens);
    if (!stream.error.empty()) break;
    counts.emplace_back(stream.prompt_tokens);
    cached.emplace_back(stream.cached_tokens);
    waits.emplace_back(stream.time_to_first_token());
  }
  row.fields["chat_length"] = length;
  row.set("prompt_tokens", median(counts));
  row.set("cached_tokens", median(cached));
  row.set("time_to_first_token", median(waits));
  row.set("slowest_time_to_first_token", waits.empty() ? Figure() : std::ranges::max(waits));
  row.set("first_turn_seconds", first.error.empty() ? Figure(first.time_to_first_token()) : Figure());
  row.fields["errors"] = errors;
  return row;
}

}  // namespace tf::bench
