#include "host/api/reply_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <atomic>
#include <cstdlib>
#include <random>

#include "core/util/sha256.h"
#include "host/api/json_text.h"

namespace tf::host {
namespace {

namespace json = boost::json;

double ratio(double numerator, double denominator) { return denominator > 0 ? numerator / denominator : 0; }

json::object tensorfold(const core::Finish& finish, const core::Sampling& sampling) {
  const std::string sha = core::sha256_hex(fmt::format("{}", fmt::join(finish.tokens, ",")));
  return {{"token_sha", sha.substr(0, 12)},
          {"token_sha256", sha},
          {"time_to_first_token", finish.time_to_first_token},
          {"admitted_ahead", finish.admitted_ahead},
          {"prefill_seconds", finish.prefill_seconds},
          {"seconds", finish.decode_seconds},
          {"tokens_per_second", ratio(static_cast<double>(finish.tokens.size()) - 1, finish.decode_seconds)},
          {"drafts", finish.drafted > 0},
          {"sampling",
           {{"temperature", widen(sampling.temperature)},
            {"top_k", sampling.top_k},
            {"top_p", widen(sampling.top_p)},
            {"min_p", widen(sampling.min_p)},
            {"seed", sampling.seed}}}};
}

// A round gives one token and its accepted drafts. A replayed reply has more, from rounds that are not counted.
json::object speculative(const core::Finish& finish) {
  return {{"rounds", finish.rounds},
          {"drafted", finish.drafted},
          {"accepted", finish.accepted},
          {"acceptance_rate", ratio(finish.accepted, finish.drafted)},
          {"tokens_per_round", ratio(finish.rounds + finish.accepted, finish.rounds)}};
}

}  // namespace

void ReplyWriter::send_event(std::string_view name, json::object data) const {
  if (!outlet_.stream) return;
  const std::string text = to_json_text(std::move(data));
  name.empty() ? outlet_.exchange->send_event(text) : outlet_.exchange->send_event(name, text);
}

void ReplyWriter::send_whole(json::object body) const {
  const http::Response response{.body = to_json_text(std::move(body))};  // `body` is freed before the text is copied
  outlet_.exchange->send(response);
}

// A conversation outlives the server, and the ids of its calls must stay distinct.
std::string fresh_id(std::string_view prefix) {
  static const uint32_t process = std::random_device()();
  static std::atomic<uint64_t> count;
  return fmt::format("{}{:08x}{:08x}", prefix, process, count++);
}

std::string secret_id(std::string_view prefix) {
  thread_local std::random_device entropy;
  return fmt::format("{}{:08x}{:08x}{:08x}{:08x}", prefix, entropy(), entropy(), entropy(), entropy());
}

double widen(float value) { return std::strtod(fmt::format("{}", value).c_str(), nullptr); }

void add_receipts(const core::Finish& finish, const core::Sampling& sampling, json::object& body) {
  body["tensorfold"] = tensorfold(finish, sampling);
  body["speculative"] = speculative(finish);
}

}  // namespace tf::host
