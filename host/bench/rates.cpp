#include "host/bench/rates.h"

#include <algorithm>
#include <limits>

namespace tf::bench {
namespace {

constexpr size_t kFewestChunks = 4;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The stream's tokens that arrived in (begin, end]. The usage has the true total, which the chunks share out.
double tokens_between(const StreamResult& stream, double begin, double end) {
  double inside = 0;
  double all = 0;
  for (const Chunk& chunk : stream.chunks) {
    all += chunk.tokens;
    if (chunk.at > begin && chunk.at <= end) inside += chunk.tokens;
  }
  return stream.tokens * inside / all;
}

}  // namespace

Figure median(const std::vector<Figure>& figures) {
  std::vector<double> values;
  for (const Figure& figure : figures) {
    if (figure) values.push_back(*figure);
  }
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Figure ratio(Figure numerator, Figure denominator) {
  if (!numerator || !denominator || *denominator <= 0) return std::nullopt;
  return *numerator / *denominator;
}

Rates measure(std::span<const StreamResult> streams) {
  Rates rates;
  std::vector<const StreamResult*> timed;
  for (const StreamResult& stream : streams) {
    if (!stream.error.empty()) {
      ++rates.errors;
    } else if (stream.chunks.size() < kFewestChunks) {
      ++rates.short_replies;
    } else {
      timed.push_back(&stream);
    }
  }
  if (timed.empty()) return rates;

  std::vector<Figure> own_rates;
  std::vector<Figure> waits;
  double tokens = 0;
  double earliest_first = kInfinity, latest_first = -kInfinity;
  double earliest_last = kInfinity, latest_last = -kInfinity;
  for (const StreamResult* stream : timed) {
    const double first = stream->chunks.front().at;
    const double last = stream->chunks.back().at;
    own_rates.push_back(ratio(stream->tokens - 1, last - first));
    waits.emplace_back(stream->time_to_first_token());
    tokens += stream->tokens - 1;
    earliest_first = std::min(earliest_first, first);
    latest_first = std::max(latest_first, first);
    earliest_last = std::min(earliest_last, last);
    latest_last = std::max(latest_last, last);
  }
  double steady_tokens = 0;
  for (const StreamResult* stream : timed) steady_tokens += tokens_between(*stream, latest_first, earliest_last);

  rates.per_stream = median(own_rates);
  rates.seconds = latest_last - earliest_first;
  rates.aggregate = ratio(tokens, rates.seconds);
  rates.steady = ratio(steady_tokens, earliest_last - latest_first);
  rates.time_to_first_token = median(waits);
  return rates;
}

Verdict compare(const StreamResult& one, const StreamResult& other) {
  const auto usable = [](const StreamResult& stream) { return stream.error.empty() && !stream.token_hash.empty(); };
  if (!usable(one) || !usable(other)) return Verdict::kFailed;
  return one.token_hash == other.token_hash ? Verdict::kEqual : Verdict::kUnequal;
}

}  // namespace tf::bench
