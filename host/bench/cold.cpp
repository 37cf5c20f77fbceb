#include "host/bench/cold.h"

#include <boost/json/serialize.hpp>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "host/bench/lookup.h"
#include "host/bench/workload.h"

namespace tf::bench {
namespace {

namespace json = boost::json;

constexpr size_t kWarmUpWords = 32;

// The text's first `length` ids, if the server can tell them.
std::optional<json::array> tokenize(const Endpoint& endpoint, const Options& options, const std::string& text,
                                    int length) {
  json::value reply;
  try {
    reply = endpoint.post("/tokenize", json::serialize(json::object{{"model", options.model}, {"prompt", text}}));
  } catch (const std::runtime_error&) {
    return std::nullopt;  // the route is no part of OpenAI's API
  }
  const json::array* ids = array_at(reply, "/tokens");
  if (ids == nullptr || std::ssize(*ids) < length) return std::nullopt;
  return json::array(ids->begin(), ids->begin() + length);
}

}  // namespace

Row run_cold(const Endpoint& endpoint, const Options& options, int length) {
  std::mt19937_64 random(std::random_device{}());
  const StreamResult warm_up =
      run_stream(endpoint, cold_request(options, json::string(random_words(kWarmUpWords, random))));
  const double words_per_token = ratio(kWarmUpWords, warm_up.prompt_tokens).value_or(1);

  Row row;
  if (!warm_up.error.empty()) row.problems.insert(warm_up.error);
  int errors = 0;
  std::vector<Figure> counts, cached, waits, rates, server_waits, server_rates;
  for (int repeat = 0; repeat < options.repeats; ++repeat) {
    json::value prompt = json::string(random_words(std::lround(std::ceil(length * words_per_token)), random));
    if (const auto ids = tokenize(endpoint, options, random_words(length, random), length)) prompt = *ids;
    const StreamResult stream = run_stream(endpoint, cold_request(options, std::move(prompt)));
    if (!stream.error.empty()) {
      row.problems.insert(stream.error);
      ++errors;
      continue;
    }
    const double read = stream.prompt_tokens - stream.cached_tokens;
    counts.emplace_back(stream.prompt_tokens);
    cached.emplace_back(stream.cached_tokens);
    waits.emplace_back(stream.time_to_first_token());
    rates.push_back(ratio(read, stream.time_to_first_token()));
    server_waits.push_back(stream.prefill_seconds);
    server_rates.push_back(ratio(read, stream.prefill_seconds));
  }
  row.fields["length"] = length;
  row.set("prompt_tokens", median(counts));
  row.set("cached_tokens", median(cached));
  row.set("time_to_first_token", median(waits));
  row.set("prompt_tokens_per_second", median(rates));
  row.set("prefill_seconds", median(server_waits));
  row.set("prefill_tokens_per_second", median(server_rates));
  row.fields["errors"] = errors;
  return row;
}

}  // namespace tf::bench
