#include <ctime>
#include <string>
#include <utility>

#include "host/api/history.h"
#include "host/api/logprobs.h"
#include "host/api/responses.h"

namespace tf::host {
namespace {

namespace json = boost::json;

// An item with one part of text.
struct TextKind {
  const char* item;
  const char* id_prefix;
  std::string_view part;
};
constexpr TextKind kReasoning = {"reasoning", "rs_", "reasoning_text"};
constexpr TextKind kMessage = {"message", "msg_", "output_text"};

json::object usage(const Reply& reply) {
  const size_t output = reply.finish.tokens.size();
  json::object usage;
  usage["input_tokens"] = reply.finish.prompt_tokens;
  usage["input_tokens_details"] = {{"cached_tokens", reply.finish.cached_tokens}, {"cache_write_tokens", 0}};
  usage["output_tokens"] = output;
  usage["output_tokens_details"].emplace_object()["reasoning_tokens"] = reply.reasoning_tokens;
  usage["total_tokens"] = reply.finish.prompt_tokens + output;
  return usage;
}

class ResponsesWriter final : public ReplyWriter {
 public:
  ResponsesWriter(Outlet to, ResponsesStyle style) : ReplyWriter(std::move(to)), style_(std::move(style)) {
    response_ = {{"id", secret_id("resp_")},
                 {"object", "response"},
                 {"created_at", std::time(nullptr)},
                 {"status", "in_progress"},
                 {"model", outlet().model},
                 {"output", json::array()},
                 {"error", nullptr},
                 {"usage", nullptr},
                 {"incomplete_details", nullptr},
                 {"store", style_.keep != nullptr},
                 {"background", false},
                 {"truncation", "disabled"}};
    response_.insert(style_.settings.begin(), style_.settings.end());
  }

  // A stream ends with the whole response.
  bool keeps_logprobs() const override { return true; }

  void expect(const core::LaneRequest& request) override {
    sampling_ = request.sampling;
    response_["temperature"] = widen(sampling_.temperature);
    response_["top_p"] = widen(sampling_.top_p);
  }

  void open() override {
    outlet().exchange->open_events();
    send("response.created", {{"response", response_}});
    send("response.in_progress", {{"response", response_}});
  }

  void delta(size_t /*choice*/, const Delta& delta) override {
    json::array logprobs;
    waiting_logprobs_.add(outlet().tokenizer, delta, logprobs);
    add_text(kReasoning, delta.reasoning, {});
    add_text(kMessage, delta.content, logprobs);
    for (const ToolCall& call : delta.calls) add_call(style_.tools.to_client(call));
  }

  void finish(size_t /*choice*/, const Reply& reply) override {
    const bool is_cut = reply.finish.reason == core::FinishReason::kLength;
    status_ = is_cut ? "incomplete" : "completed";
    end_text(status_);
    response_["status"] = status_;
    if (is_cut) response_["incomplete_details"].emplace_object()["reason"] = "max_output_tokens";
    if (!is_cut) response_["completed_at"] = std::time(nullptr);
    response_["usage"] = usage(reply);
    add_receipts(reply.finish, sampling_, response_);
  }

  void close() override {
    response_["output"] = std::move(items_);
    if (style_.keep) style_.keep(response_);
    if (!outlet().stream) return send_whole(std::move(response_));
    send(std::string("response.") + status_, {{"response", std::move(response_)}});
  }

  void fail(const std::string& message, const std::string& code) override {
    response_["status"] = "failed";
    response_["output"] = std::move(items_);
    response_["error"] = {{"code", code.empty() ? "server_error" : code}, {"message", message}};
    // The stock client raises on an event with an `error`; Codex reads only the failed response.
    json::object error = response_["error"].as_object();
    error["param"] = nullptr;
    error["error"] = response_["error"];
    send("error", error);
    send("response.failed", {{"response", std::move(response_)}});
  }

 private:
  void send(const std::string& type, const json::object& members) {
    if (!outlet().stream) return;
    json::object event{{"type", type}, {"sequence_number", sequence_number_++}};
    event.insert(members.begin(), members.end());
    send_event(type, std::move(event));
  }

  void send_of_item(const std::string& type, json::object members) {
    members["item_id"] = item_["id"];
    members["output_index"] = items_.size();
    if (kind_ != nullptr) members["content_index"] = 0;
    send("response." + type, members);
  }

  void start_item(json::object item) {
    item_ = std::move(item);
    item_["status"] = "in_progress";
    send("response.output_item.added", {{"output_index", items_.size()}, {"item", item_}});
  }

  void end_item(const char* status) {
    item_["status"] = status;
    send("response.output_item.done", {{"output_index", items_.size()}, {"item", item_}});
    items_.emplace_back(std::move(item_));
  }

  json::object part() const {
    json::object part{{"type", kind_->part}, {"text", text_}};
    if (kind_ == &kMessage) {
      part["annotations"].emplace_array();
      part["logprobs"] = logprobs_;
    }
    return part;
  }

  void send_text(const char* stage, const char* key, const std::string& text, const json::array& logprobs) {
    if (!outlet().stream) return;
    json::object members;
    members[key] = text;
    if (kind_ == &kMessage) members["logprobs"] = logprobs;
    send_of_item(std::string(kind_->part) + stage, std::move(members));
  }

  void add_text(const TextKind& kind, const std::string& text, const json::array& logprobs) {
    if (text.empty()) return;
    if (kind_ != &kind) {
      end_text("completed");
      kind_ = &kind;
      json::object item{{"id", secret_id(kind.id_prefix)}, {"type", kind.item}, {"content", json::array()}};
      if (kind_ == &kMessage) item["role"] = "assistant";
      if (kind_ == &kReasoning) item["summary"].emplace_array();
      start_item(std::move(item));
      send_of_item("content_part.added", {{"part", part()}});
    }
    text_ += text;
    logprobs_.insert(logprobs_.end(), logprobs.begin(), logprobs.end());
    send_text(".delta", "delta", text, logprobs);
  }

  void end_text(const char* status) {
    if (kind_ == nullptr) return;
    send_text(".done", "text", text_, logprobs_);
    send_of_item("content_part.done", {{"part", part()}});
    item_["content"].as_array().emplace_back(part());
    if (kind_ == &kReasoning && style_.seals_reasoning) item_["encrypted_content"] = seal_reasoning(text_);
    end_item(status);
    kind_ = nullptr;
    text_.clear();
    logprobs_.clear();
  }

  void add_call(const ClientCall& call) {
    end_text("completed");
    const std::string type = call.is_custom ? "custom_tool_call" : "function_call";
    const std::string key = call.is_custom ? "input" : "arguments";
    json::object item{{"id", secret_id(call.is_custom ? "ctc_" : "fc_")},
                      {"type", type},
                      {"call_id", fresh_id("call_")},
                      {"name", call.name},
                      {key, ""}};
    if (!call.space.empty()) item["namespace"] = call.space;
    start_item(std::move(item));
    item_[key] = call.payload;
    send_of_item(type + "_" + key + ".delta", {{"delta", call.payload}});
    send_of_item(type + "_" + key + ".done", {{"name", call.name}, {key, call.payload}});
    end_item("completed");
  }

  ResponsesStyle style_;
  core::Sampling sampling_;
  json::object response_;
  const char* status_ = nullptr;
  size_t sequence_number_ = 0;
  json::array items_;
  json::object item_;
  const TextKind* kind_ = nullptr;  // of the open item
  std::string text_;
  ContentLogprobs waiting_logprobs_;
  json::array logprobs_;
};

}  // namespace

std::shared_ptr<ReplyWriter> make_responses_writer(Outlet outlet, ResponsesStyle style) {
  return std::make_shared<ResponsesWriter>(std::move(outlet), std::move(style));
}

}  // namespace tf::host
