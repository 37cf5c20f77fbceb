#include "host/api/openai_reply.h"

#include <ctime>
#include <utility>

#include "host/api/errors.h"
#include "host/api/logprobs.h"

namespace tf::host {
namespace {

namespace json = boost::json;

json::array to_array(const std::vector<int32_t>& tokens) { return json::array(tokens.begin(), tokens.end()); }

const char* finish_reason(const Reply& reply) {
  if (reply.finish.reason == core::FinishReason::kLength) return "length";
  return reply.calls.empty() ? "stop" : "tool_calls";
}

struct Choice {
  core::Sampling sampling;
  std::vector<int32_t> prompt;  // only if it is to be written
  bool is_begun = false;
  size_t call_count = 0;
  // Not yet written.
  std::string reasoning;
  std::string content;
  json::array calls;
  std::vector<int32_t> tokens;
  ContentLogprobs waiting_logprobs;
  json::array content_logprobs;
  TextLogprobs text_logprobs;
};

class OpenAiWriter final : public ReplyWriter {
 public:
  OpenAiWriter(Outlet outlet, OpenAiStyle style)
      : ReplyWriter(std::move(outlet)),
        style_(std::move(style)),
        id_(fresh_id(style_.is_chat ? "chatcmpl-" : "cmpl-")) {}

  void expect(const core::LaneRequest& request) override {
    Choice& choice = choices_.emplace_back();
    choice.sampling = request.sampling;
    if (style_.return_token_ids || !style_.echoes.empty()) choice.prompt = request.prompt;
  }

  void open() override {
    outlet().exchange->open_events();
    if (!style_.is_chat && !style_.return_token_ids) return;
    for (size_t index = 0; index < choices_.size(); ++index) {
      json::object chunk = envelope();
      json::object entry = take(index);
      if (style_.is_chat) {
        json::object& delta = entry["delta"].as_object();
        delta["role"] = "assistant";
        delta["content"] = style_.tools.empty() ? json::value("") : json::value();
      }
      add_prompt(index, entry, chunk);
      send_chunk(std::move(entry), std::move(chunk));
    }
  }

  void delta(size_t index, const Delta& delta) override {
    Choice& choice = choices_[index];
    if (!std::exchange(choice.is_begun, true) && !style_.echoes.empty()) echo(index, delta);
    choice.reasoning += delta.reasoning;
    choice.content += delta.content;
    for (const ToolCall& call : delta.calls) choice.calls.emplace_back(write_call(call, choice.call_count++));
    if (style_.return_token_ids) choice.tokens.insert(choice.tokens.end(), delta.tokens.begin(), delta.tokens.end());
    if (style_.logprobs) add_logprobs(delta, choice);
    const bool has_news = !choice.reasoning.empty() || !choice.content.empty() || !choice.calls.empty() ||
                          !choice.tokens.empty() || !choice.text_logprobs.empty();
    if (outlet().stream && has_news) send_chunk(take(index), envelope());
  }

  void finish(size_t index, const Reply& reply) override {
    if (index % style_.choices == 0) {
      prompt_tokens_ += reply.finish.prompt_tokens;
      cached_tokens_ += reply.finish.cached_tokens;
    }
    completion_tokens_ += reply.finish.tokens.size();
    reasoning_tokens_ += reply.reasoning_tokens;

    json::object entry = take(index);
    entry["finish_reason"] = finish_reason(reply);
    if (outlet().stream) {
      const bool is_still_null = !style_.tools.empty() && reply.content.empty() && reply.calls.empty();
      if (is_still_null) entry["delta"].as_object()["content"] = "";
      json::object chunk = envelope();
      add_receipts(reply.finish, choices_[index].sampling, chunk);
      return send_chunk(std::move(entry), std::move(chunk));
    }
    if (whole_.empty()) (whole_ = envelope())["choices"].as_array().resize(choices_.size());
    add_prompt(index, entry, whole_);
    if (index == 0) add_receipts(reply.finish, choices_[index].sampling, whole_);
    if (choices_.size() > 1) add_receipts(reply.finish, choices_[index].sampling, entry);
    whole_["choices"].as_array()[index] = std::move(entry);
  }

  void close() override {
    json::object body = outlet().stream ? envelope() : std::move(whole_);
    body["usage"] = usage();
    if (!outlet().stream) return send_whole(std::move(body));
    if (style_.include_usage) send_event({}, std::move(body));
    outlet().exchange->send_event("[DONE]");
  }

  void fail(const std::string& message, const std::string& code) override {
    outlet().exchange->send_event(openai_error(500, message, code).body);
    outlet().exchange->send_event("[DONE]");
  }

 private:
  json::object envelope() const {
    const char* chat_object = outlet().stream ? "chat.completion.chunk" : "chat.completion";
    return {{"id", id_},
            {"object", style_.is_chat ? chat_object : "text_completion"},
            {"created", created_},
            {"model", outlet().model},
            {"choices", json::array()}};
  }

  void send_chunk(json::object entry, json::object chunk) const {
    chunk["choices"].as_array().emplace_back(std::move(entry));
    send_event({}, std::move(chunk));
  }

  void echo(size_t index, const Delta& first) {
    Choice& choice = choices_[index];
    const core::Tokenizer& tokenizer = outlet().tokenizer;
    const std::optional<std::string>& text = style_.echoes[index / style_.choices];
    std::vector<int32_t> spelled = choice.prompt;
    std::erase_if(spelled, [&tokenizer](int32_t token) { return token >= tokenizer.vocab_size(); });
    choice.content = text ? *text : tokenizer.decode(spelled);
    if (!outlet().stream) outlet().exchange->held().add(choice.content.size());
    std::string_view rest = choice.content;
    for (size_t i = 0; style_.logprobs && i <= first.prompt_logprobs.size(); ++i) {
      const int32_t token = choice.prompt[i];
      // A BOS that the tokenizer added is not in the text.
      const bool is_shown = i > 0 || !text || !is_special(token) || text->starts_with(tokenizer.token_bytes(token));
      choice.text_logprobs.add(tokenizer, token, i > 0 ? &first.prompt_logprobs[i - 1] : nullptr, is_shown);
      std::string_view bytes = is_shown && token < tokenizer.vocab_size() ? tokenizer.token_bytes(token) : "";
      if (!rest.empty() && bytes.starts_with(' ') && !rest.starts_with(bytes) && rest.starts_with(bytes.substr(1))) {
        choice.text_logprobs.hide_space();
        bytes.remove_prefix(1);
      }
      // Normalizing may have changed the text, and then no later token can be placed in it.
      rest = rest.starts_with(bytes) ? rest.substr(bytes.size()) : std::string_view();
    }
  }

  bool is_special(int32_t token) const {
    return token < outlet().tokenizer.vocab_size() && outlet().tokenizer.is_special(token);
  }

  void add_logprobs(const Delta& delta, Choice& choice) const {
    if (style_.is_chat) return choice.waiting_logprobs.add(outlet().tokenizer, delta, choice.content_logprobs);
    for (const core::Logprobs& one : delta.logprobs) {
      choice.text_logprobs.add(outlet().tokenizer, one.chosen.token, &one, !is_special(one.chosen.token));
    }
  }

  json::object write_call(const ToolCall& call, size_t index) const {
    const ClientCall client = style_.tools.to_client(call);
    const char* type = client.is_custom ? "custom" : "function";
    json::object entry{{"id", fresh_id("call_")}, {"type", type}};
    entry[type] = {{"name", call.name}, {client.is_custom ? "input" : "arguments", client.payload}};
    if (outlet().stream) entry["index"] = index;
    return entry;
  }

  json::object take_message(Choice& choice) const {
    json::object message;
    if (!outlet().stream) {
      message["role"] = "assistant";
      message["content"] = choice.calls.empty() ? json::value("") : json::value();
    }
    if (!choice.content.empty()) message["content"] = std::exchange(choice.content, {});
    if (!choice.reasoning.empty()) message["reasoning_content"] = std::exchange(choice.reasoning, {});
    if (!choice.calls.empty()) message["tool_calls"] = std::exchange(choice.calls, json::array());
    return message;
  }

  // An entry of `choices`, with all that is not yet written.
  json::object take(size_t index) {
    Choice& choice = choices_[index];
    json::object entry;
    entry["index"] = index;
    if (style_.is_chat) {
      entry[outlet().stream ? "delta" : "message"] = take_message(choice);
    } else {
      entry["text"] = std::exchange(choice.content, {});
    }
    json::value& logprobs = entry["logprobs"];
    if (style_.logprobs && style_.is_chat) {
      logprobs = {{"content", std::exchange(choice.content_logprobs, json::array())}, {"refusal", nullptr}};
    } else if (style_.logprobs) {
      logprobs = choice.text_logprobs.take();
    }
    entry["finish_reason"] = nullptr;
    if (style_.return_token_ids) entry["token_ids"] = to_array(std::exchange(choice.tokens, {}));
    return entry;
  }

  // Where vLLM puts it.
  void add_prompt(size_t index, json::object& entry, json::object& body) const {
    if (style_.return_token_ids) (style_.is_chat ? body : entry)["prompt_token_ids"] = to_array(choices_[index].prompt);
  }

  json::object usage() const {
    json::object usage;
    usage["prompt_tokens"] = prompt_tokens_;
    usage["completion_tokens"] = completion_tokens_;
    usage["total_tokens"] = prompt_tokens_ + completion_tokens_;
    usage["prompt_tokens_details"].emplace_object()["cached_tokens"] = cached_tokens_;
    usage["completion_tokens_details"].emplace_object()["reasoning_tokens"] = reasoning_tokens_;
    return usage;
  }

  OpenAiStyle style_;
  std::string id_;
  int64_t created_ = std::time(nullptr);
  std::vector<Choice> choices_;
  json::object whole_;
  size_t prompt_tokens_ = 0;
  size_t cached_tokens_ = 0;
  size_t completion_tokens_ = 0;
  size_t reasoning_tokens_ = 0;
};

}  // namespace

std::shared_ptr<ReplyWriter> make_openai_writer(Outlet outlet, OpenAiStyle style) {
  return std::make_shared<OpenAiWriter>(std::move(outlet), std::move(style));
}

}  // namespace tf::host
