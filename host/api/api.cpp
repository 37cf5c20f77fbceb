#include "host/api/api.h"

#include <strings.h>

#include <algorithm>
#include <ctime>
#include <string_view>
#include <utility>

#include "core/error.h"
#include "core/log.h"
#include "core/util/sha256.h"
#include "host/api/json_text.h"
#include "host/api/openai_reply.h"
#include "host/api/relay.h"
#include "host/api/status.h"

namespace tf::host {
namespace {

namespace json = boost::json;

json::value parse_body(const http::Exchange& exchange) {
  return parse_json(exchange.request().body, "the request's body");
}

void send_json(http::Exchange& exchange, json::object body, int status = 200) {
  exchange.send({.status = status, .body = to_json_text(std::move(body))});
}

std::string_view bearer_token(const http::Request& request) {
  constexpr std::string_view kScheme = "Bearer ";
  const auto header = request.headers.find("authorization");
  if (header == request.headers.end() || strncasecmp(header->second.c_str(), kScheme.data(), kScheme.size()) != 0) {
    return {};
  }
  return std::string_view(header->second).substr(kScheme.size());
}

}  // namespace

Api::Api(const core::PluginRegistry& registry, core::Reloader& reloader, const ServedModels& models,
         const std::string& api_key)
    : registry_(registry),
      reloader_(reloader),
      models_(models),
      key_digest_(api_key.empty() ? "" : core::sha256_hex(api_key)),
      started_(std::time(nullptr)) {}

void Api::handle(const Exchange& exchange) {
  try {
    route(exchange);
  } catch (const core::InputError& error) {
    exchange->send(openai_error(error.code() == kModelNotFound ? 404 : 400, error.what(), error.code()));
  } catch (const std::exception& error) {
    core::log_error("{} failed: {}", exchange->request().path, error.what());
    exchange->send(openai_error(500, error.what()));
  }
}

http::Response Api::refusal(const http::StatusError& error) const { return openai_error(error.status(), error.what()); }

void Api::route(const Exchange& exchange) {
  struct Route {
    std::string_view method;
    std::string_view path;
    void (Api::*serve)(const Exchange&);
  };
  static constexpr Route kRoutes[] = {
      {"POST", "/v1/chat/completions", &Api::chat_completion},
      {"POST", "/v1/completions", &Api::completion},
      {"POST", "/tokenize", &Api::tokenize},
      {"POST", "/v1/tokenize", &Api::tokenize},
      {"POST", "/detokenize", &Api::detokenize},
      {"POST", "/v1/detokenize", &Api::detokenize},
      {"GET", "/v1/models", &Api::models},
      {"GET", "/v1/plugins", &Api::plugins},
      {"POST", "/v1/plugins/reload", &Api::reload},
      {"GET", "/health", &Api::health},
  };

  const http::Request& request = exchange->request();
  if (request.path != "/health" && !is_authorized(request)) {
    http::Response response =
        openai_error(401, "a valid API key is required, as 'Authorization: Bearer KEY'", "invalid_api_key");
    response.extra_headers = "WWW-Authenticate: Bearer\r\n";
    return exchange->send(response);
  }
  const Route* found = std::ranges::find(kRoutes, request.path, &Route::path);
  if (found == std::end(kRoutes)) return exchange->send(openai_error(404, "there is no route " + request.path));
  if (found->method != (request.method == "HEAD" ? "GET" : request.method)) {
    http::Response response =
        openai_error(405, fmt::format("{} takes {}, not {}", request.path, found->method, request.method));
    response.extra_headers = fmt::format("Allow: {}\r\n", found->method);
    return exchange->send(response);
  }
  (this->*found->serve)(exchange);
}

// Digests are compared, so that the time taken says nothing of the key.
bool Api::is_authorized(const http::Request& request) const {
  return key_digest_.empty() || core::sha256_hex(bearer_token(request)) == key_digest_;
}

void Api::answer(const Exchange& exchange, OpenAiCall (*read)(const Field& body)) {
  const json::value body = parse_body(*exchange);
  OpenAiCall call = read(Field(body));
  call.request.arrival = exchange->arrival();
  Generator& generator = model_for<Generator>(Field(body));
  Job job = generator.prepare(std::move(call.request));
  const auto writer = make_openai_writer(call.style, generator.model().name(), job.lane);
  relay(generator, std::move(job), call.style.stream, writer, exchange);
}

void Api::tokenize(const Exchange& exchange) {
  const json::value body = parse_body(*exchange);
  const Generator& generator = model_for<Generator>(Field(body));
  const std::vector<int32_t> tokens = generator.tokenize(read_tokenize(Field(body)));
  send_json(*exchange, {{"count", tokens.size()},
                        {"max_model_len", generator.model().context()},
                        {"tokens", json::array(tokens.begin(), tokens.end())}});
}

void Api::detokenize(const Exchange& exchange) {
  const json::value body = parse_body(*exchange);
  json::object reply;
  reply["prompt"] = model_for<Generator>(Field(body)).model().tokenizer().decode(Field(body)["tokens"].token_ids());
  send_json(*exchange, std::move(reply));
}

void Api::models(const Exchange& exchange) {
  json::array models;
  models_.for_each([&](const auto& model) { models.emplace_back(describe_model(model, started_)); });
  send_json(*exchange, {{"object", "list"}, {"data", std::move(models)}});
}

void Api::plugins(const Exchange& exchange) { send_json(*exchange, describe_plugins(registry_)); }

void Api::health(const Exchange& exchange) {
  json::array models;
  models_.for_each([&](const auto& model) { models.emplace_back(describe_health(model)); });
  const bool ok = std::ranges::none_of(models, [](const auto& model) { return model.as_object().contains("error"); });
  send_json(*exchange, {{"status", ok ? "ok" : "error"}, {"models", std::move(models)}}, ok ? 200 : 503);
}

}  // namespace tf::host
