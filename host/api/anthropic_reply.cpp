#include <string>
#include <utility>

#include "host/api/anthropic.h"
#include "host/api/errors.h"
#include "host/api/history.h"
#include "host/api/json_text.h"

namespace tf::host {
namespace {

namespace json = boost::json;

constexpr const char* kPing = "event: ping\ndata: {\"type\":\"ping\"}\n\n";

// Tokens from the cache are not among `input_tokens`.
json::object usage(size_t prompt, size_t cached, size_t output, size_t thinking) {
  json::object usage{{"input_tokens", prompt - cached},
                     {"cache_creation_input_tokens", 0},
                     {"cache_read_input_tokens", cached},
                     {"output_tokens", output}};
  usage["output_tokens_details"].emplace_object()["thinking_tokens"] = thinking;
  return usage;
}

class AnthropicWriter final : public ReplyWriter {
 public:
  AnthropicWriter(Outlet outlet, AnthropicStyle style) : ReplyWriter(std::move(outlet)), style_(style) {}

  void expect(const core::LaneRequest& request) override {
    sampling_ = request.sampling;
    message_ = {{"id", fresh_id("msg_")},   {"type", "message"},
                {"role", "assistant"},      {"model", outlet().model},
                {"content", json::array()}, {"stop_reason", nullptr},
                {"stop_sequence", nullptr}, {"usage", usage(request.prompt.size(), 0, 0, 0)}};
  }

  void open() override {
    outlet().exchange->open_events(kPing);
    send("message_start", {{"message", message_}});
  }

  void delta(size_t /*choice*/, const Delta& delta) override {
    add_text("thinking", delta.reasoning);
    add_text("text", delta.content);
    for (const ToolCall& call : delta.calls) add_call(call);
  }

  void finish(size_t /*choice*/, const Reply& reply) override {
    end_text();
    json::object stop{{"stop_reason", stop_reason(reply)}, {"stop_sequence", nullptr}};
    if (stop["stop_reason"] == "stop_sequence") stop["stop_sequence"] = reply.stop_string;
    json::object last;
    last["usage"] = usage(reply.finish.prompt_tokens, reply.finish.cached_tokens, reply.finish.tokens.size(),
                          reply.reasoning_tokens);
    add_receipts(reply.finish, sampling_, last);
    for (const json::object* members : {&stop, &last}) {
      for (const auto& member : *members) message_[member.key()] = member.value();
    }
    last["delta"] = std::move(stop);
    send("message_delta", last);
  }

  void close() override {
    if (outlet().stream) return send("message_stop", {});
    message_["content"] = std::move(blocks_);
    send_whole(std::move(message_));
  }

  void fail(const std::string& message, const std::string& /*code*/) override {
    outlet().exchange->send_event("error", anthropic_error(500, message).body);
  }

 private:
  const char* stop_reason(const Reply& reply) const {
    if (reply.finish.reason == core::FinishReason::kLength) {
      const bool had_more = style_.max_tokens && reply.finish.tokens.size() < *style_.max_tokens;
      return had_more ? "model_context_window_exceeded" : "max_tokens";
    }
    if (!reply.calls.empty()) return "tool_use";
    return reply.stop_string.empty() ? "end_turn" : "stop_sequence";
  }

  void send(const char* type, const json::object& members) const {
    if (!outlet().stream) return;
    json::object event;
    event["type"] = type;
    event.insert(members.begin(), members.end());
    send_event(type, std::move(event));
  }

  void send_delta(const std::string& type, const std::string& key, const std::string& text) const {
    send("content_block_delta", {{"index", blocks_.size()}, {"delta", {{"type", type}, {key, text}}}});
  }

  void start_block(json::object block) {
    send("content_block_start", {{"index", blocks_.size()}, {"content_block", block}});
    block_ = std::move(block);
  }

  void end_block() {
    send("content_block_stop", {{"index", blocks_.size()}});
    blocks_.emplace_back(std::move(block_));
  }

  // A thinking block and a text block each hold their text under their type's name.
  void add_text(const std::string& type, const std::string& text) {
    if (text.empty()) return;
    if (text_type_ != type) {
      end_text();
      text_type_ = type;
      json::object block{{"type", type}, {type, ""}};
      if (type == "thinking") block["signature"] = "";
      start_block(std::move(block));
    }
    text_ += text;
    if (!is_hidden()) send_delta(type + "_delta", type, text);
  }

  bool is_hidden() const { return style_.hides_thinking && text_type_ == "thinking"; }

  void end_text() {
    if (text_type_.empty()) return;
    if (!is_hidden()) block_[text_type_] = text_;
    if (text_type_ == "thinking") {
      const std::string signature = seal_reasoning(is_hidden() ? text_ : "");
      block_["signature"] = signature;
      send_delta("signature_delta", "signature", signature);
    }
    end_block();
    text_type_.clear();
    text_.clear();
  }

  void add_call(const ToolCall& call) {
    end_text();
    start_block({{"type", "tool_use"}, {"id", fresh_id("toolu_")}, {"name", call.name}, {"input", json::object()}});
    block_["input"] = parse_arguments(call);
    send_delta("input_json_delta", "partial_json", to_json_text(block_["input"]));
    end_block();
  }

  AnthropicStyle style_;
  core::Sampling sampling_;
  json::object message_;
  json::array blocks_;
  json::object block_;
  std::string text_type_;  // of the open block; empty if none is
  std::string text_;
};

}  // namespace

std::shared_ptr<ReplyWriter> make_anthropic_writer(Outlet outlet, AnthropicStyle style) {
  return std::make_shared<AnthropicWriter>(std::move(outlet), style);
}

}  // namespace tf::host
