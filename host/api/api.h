#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/loader/registry.h"
#include "host/api/fields.h"
#include "host/api/openai_request.h"
#include "host/generation/generator.h"
#include "host/http/handler.h"

namespace tf::host {

// The REST routes.
class Api final : public http::Handler {
 public:
  // With an empty key, none is asked for.
  Api(const core::PluginRegistry& registry, std::vector<std::unique_ptr<Generator>> generators,
      const std::string& api_key);

  void handle(const std::shared_ptr<http::Exchange>& exchange) override;
  http::Response refusal(const http::StatusError& error) const override;

 private:
  using Exchange = std::shared_ptr<http::Exchange>;

  void route(const Exchange& exchange);
  bool is_authorized(const http::Request& request) const;
  Generator& generator_for(const Field& body) const;
  void answer(const Exchange& exchange, OpenAiCall (*read)(const Field& body));

  void chat_completion(const Exchange& exchange) { answer(exchange, read_chat_completion); }
  void completion(const Exchange& exchange) { answer(exchange, read_completion); }
  void tokenize(const Exchange& exchange);
  void detokenize(const Exchange& exchange);
  void models(const Exchange& exchange);
  void plugins(const Exchange& exchange);
  void health(const Exchange& exchange);

  const core::PluginRegistry& registry_;
  std::vector<std::unique_ptr<Generator>> generators_;
  std::string key_digest_;
  int64_t started_;
};

}  // namespace tf::host
