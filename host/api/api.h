#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "core/media/cancel.h"
#include "host/api/anthropic.h"
#include "host/api/body.h"
#include "host/api/fields.h"
#include "host/api/openai_request.h"
#include "host/api/reload.h"
#include "host/api/response_store.h"
#include "host/api/responses.h"
#include "host/api/slow_work.h"
#include "host/http/exchange.h"
#include "host/served_models/served_models.h"

namespace tf::host {

// The REST routes.
class Api {
 public:
  Api(core::Reloader& reloader, const ServedModels& models);

  // As http::Handler's.
  void handle(const std::shared_ptr<http::Exchange>& exchange);

 private:
  using Exchange = std::shared_ptr<http::Exchange>;

  using SlowAnswer = std::function<void(const core::IsCancelled&)>;

  void route(const Exchange& exchange);
  // Runs `work` off the worker pool. What it throws is sent as from any route, and a disconnect cancels it.
  static void in_background(SlowWork& threads, const Exchange& exchange, SlowAnswer work);
  // Where to prepare this prompt; null for this thread. Throws StatusError if it has too much text.
  SlowWork* threads_for(const Body& body, const Prompt& prompt);
  template <typename Model>
  Model& model_for(const Body& body) const {
    const Field name = Field(body.value)["model"];
    return models_.choose<Model>(name.is_string() ? std::optional(name.string()) : std::nullopt);
  }
  void answer(const Exchange& exchange, ApiCall (*read)(const Field& body));
  void answer(const Exchange& exchange, Body body, ApiCall call);
  // Sends `reply` of the prompt's tokens.
  void with_tokens(const Exchange& exchange, const Body& body, Prompt prompt,
                   boost::json::object (*reply)(const std::vector<int32_t>& tokens, uint32_t context));

  void chat_completion(const Exchange& exchange) { answer(exchange, read_chat_completion); }
  void completion(const Exchange& exchange) { answer(exchange, read_completion); }
  void response(const Exchange& exchange);
  void message(const Exchange& exchange) { answer(exchange, read_anthropic_message); }
  void response_tokens(const Exchange& exchange);
  void message_tokens(const Exchange& exchange);
  void embeddings(const Exchange& exchange);
  template <auto kAnswer>
  void latents(const Exchange& exchange);
  void tokenize(const Exchange& exchange);
  void detokenize(const Exchange& exchange);
  void tokenizer_info(const Exchange& exchange);
  void models(const Exchange& exchange);
  void model(const Exchange& exchange);
  void plugins(const Exchange& exchange);
  void reload(const Exchange& exchange) { answer_reload(reloader_, models_.supervisor(), false, exchange); }
  void rollback(const Exchange& exchange) { answer_reload(reloader_, models_.supervisor(), true, exchange); }
  void health(const Exchange& exchange);

  core::Reloader& reloader_;
  const ServedModels& models_;
  int64_t started_;
  const std::shared_ptr<ResponseStore> responses_;  // replies may outlive the API
  // Each may post to those above it, so they end in the opposite order.
  SlowWork media_work_{64};       // waits for downloads, decoders and towers
  SlowWork large_media_work_{2};  // the same, with much text to render too
  SlowWork large_work_{4};        // parses and tokenizes much text
};

}  // namespace tf::host
