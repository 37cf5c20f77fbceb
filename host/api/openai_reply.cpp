#include "host/api/openai_reply.h"

#include <fmt/format.h>

#include <atomic>
#include <ctime>
#include <random>
#include <utility>

#include "core/util/sha256.h"
#include "host/api/json_text.h"

namespace tf::host {
namespace {

namespace json = boost::json;

std::string fresh_id(std::string_view prefix) {
  static const uint32_t process = std::random_device()();
  static std::atomic<uint64_t> count;
  return fmt::format("{}-{:08x}{:08x}", prefix, process, count++);
}

// The double that is written as the float is: 0.95, not 0.949999988079071.
double widen(float value) { return std::strtod(fmt::format("{}", value).c_str(), nullptr); }

double ratio(double numerator, double denominator) { return denominator > 0 ? numerator / denominator : 0; }

json::array to_array(const std::vector<int32_t>& tokens) { return json::array(tokens.begin(), tokens.end()); }

json::object usage(const Reply& reply) {
  const size_t generated = reply.finish.tokens.size();
  json::object usage;
  usage["prompt_tokens"] = reply.finish.prompt_tokens;
  usage["completion_tokens"] = generated;
  usage["total_tokens"] = reply.finish.prompt_tokens + generated;
  usage["prompt_tokens_details"].emplace_object()["cached_tokens"] = reply.finish.cached_tokens;
  usage["completion_tokens_details"].emplace_object()["reasoning_tokens"] = reply.reasoning_tokens;
  return usage;
}

json::object tensorfold(const core::Finish& finish, const core::Sampling& sampling) {
  const std::string sha = core::sha256_hex(fmt::format("{}", fmt::join(finish.tokens, ",")));
  return {{"token_sha", sha.substr(0, 12)},
          {"token_sha256", sha},
          {"time_to_first_token", finish.time_to_first_token},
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

json::object speculative(const core::Finish& finish) {
  return {{"rounds", finish.rounds},
          {"drafted", finish.drafted},
          {"accepted", finish.accepted},
          {"acceptance_rate", ratio(finish.accepted, finish.drafted)},
          {"tokens_per_round", ratio(static_cast<double>(finish.tokens.size()), finish.rounds)}};
}

bool failed(const Reply& reply) { return reply.finish.reason == core::FinishReason::kFailed; }

class OpenAiWriter final : public ReplyWriter {
 public:
  OpenAiWriter(const OpenAiStyle& style, std::string model, const core::Request& request)
      : style_(style),
        model_(std::move(model)),
        id_(fresh_id(style.is_chat ? "chatcmpl" : "cmpl")),
        sampling_(request.sampling) {
    if (style.return_token_ids) prompt_ = request.prompt;
  }

  void whole(const Reply& reply, http::Exchange& exchange) override {
    if (failed(reply)) return exchange.send(openai_error(500, reply.finish.error));
    json::object message{{"role", "assistant"}, {"content", reply.content}};
    if (!reply.reasoning.empty()) message["reasoning_content"] = reply.reasoning;
    json::object body = with_choice(std::move(message), reply.finish.tokens);
    add_prompt(body);
    add_finish(reply, body);
    body["usage"] = usage(reply);
    exchange.send({.body = to_json_text(std::move(body))});
  }

  void open(http::Exchange& exchange) override {
    if (!style_.is_chat && !style_.return_token_ids) return;
    json::object chunk = with_choice({{"role", "assistant"}, {"content", ""}}, {});
    add_prompt(chunk);
    exchange.send_event(to_json_text(std::move(chunk)));
  }

  void delta(const Delta& delta, http::Exchange& exchange) override {
    json::object message;
    if (!delta.reasoning.empty()) message["reasoning_content"] = delta.reasoning;
    if (!delta.content.empty()) message["content"] = delta.content;
    if (message.empty() && (!style_.return_token_ids || delta.tokens.empty())) return;
    exchange.send_event(to_json_text(with_choice(std::move(message), delta.tokens)));
  }

  void close(const Reply& reply, http::Exchange& exchange) override {
    if (failed(reply)) {
      exchange.send_event(openai_error(500, reply.finish.error).body);
    } else {
      json::object last = with_choice({}, {});
      add_finish(reply, last);
      exchange.send_event(to_json_text(std::move(last)));
      if (style_.include_usage) {
        json::object totals = envelope();
        totals["usage"] = usage(reply);
        exchange.send_event(to_json_text(std::move(totals)));
      }
    }
    exchange.send_event("[DONE]");
  }

 private:
  static json::object& choice_of(json::object& body) { return body["choices"].as_array()[0].as_object(); }

  json::object envelope() const {
    const char* chat_object = style_.stream ? "chat.completion.chunk" : "chat.completion";
    return {{"id", id_},
            {"object", style_.is_chat ? chat_object : "text_completion"},
            {"created", created_},
            {"model", model_},
            {"choices", json::array()}};
  }

  json::object with_choice(json::object message, const std::vector<int32_t>& tokens) const {
    json::object choice;
    choice["index"] = 0;
    if (style_.is_chat) {
      choice[style_.stream ? "delta" : "message"] = std::move(message);
    } else {
      choice["text"] = std::move(message.emplace("content", "").first->value());
    }
    choice["logprobs"] = nullptr;
    choice["finish_reason"] = nullptr;
    if (style_.return_token_ids) choice["token_ids"] = to_array(tokens);
    json::object body = envelope();
    body["choices"].as_array().emplace_back(std::move(choice));
    return body;
  }

  // Where vLLM puts it.
  void add_prompt(json::object& body) const {
    if (style_.return_token_ids) (style_.is_chat ? body : choice_of(body))["prompt_token_ids"] = to_array(prompt_);
  }

  void add_finish(const Reply& reply, json::object& body) const {
    choice_of(body)["finish_reason"] = reply.finish.reason == core::FinishReason::kLength ? "length" : "stop";
    body["tensorfold"] = tensorfold(reply.finish, sampling_);
    body["speculative"] = speculative(reply.finish);
  }

  OpenAiStyle style_;
  std::string model_;
  std::string id_;
  int64_t created_ = std::time(nullptr);
  core::Sampling sampling_;
  std::vector<int32_t> prompt_;
};

}  // namespace

std::shared_ptr<ReplyWriter> make_openai_writer(const OpenAiStyle& style, const std::string& model,
                                                const core::Request& request) {
  return std::make_shared<OpenAiWriter>(style, model, request);
}

http::Response openai_error(int status, const std::string& message, const std::string& code) {
  json::object error{{"message", message},
                     {"type", status >= 500 ? "server_error" : "invalid_request_error"},
                     {"param", nullptr},
                     {"code", nullptr}};
  if (!code.empty()) error["code"] = code;
  json::object body;
  body["error"] = std::move(error);
  return {.status = status, .body = to_json_text(std::move(body))};
}

}  // namespace tf::host
