#include "host/api/api.h"

#include <algorithm>
#include <atomic>
#include <ctime>
#include <string_view>
#include <utility>

#include "core/util/error.h"
#include "core/util/log.h"
#include "core/util/percent.h"
#include "host/api/embeddings.h"
#include "host/api/errors.h"
#include "host/api/json_text.h"
#include "host/api/latents.h"
#include "host/api/relay.h"
#include "host/api/status.h"

namespace tf::host {
namespace {

namespace json = boost::json;

constexpr std::string_view kModelRoute = "/v1/models/";  // and an id, which may hold slashes

// Only data URLs, and the `data` of Anthropic's images, may fill a large body: other JSON takes many times its size to
// parse and tokenize.
void check_text_size(std::string_view body) {
  constexpr size_t kMaxTextBytes = size_t{32} << 20;
  constexpr std::string_view kData = "\"data";
  size_t text_bytes = body.size();
  for (size_t at = 0; text_bytes > kMaxTextBytes && (at = body.find(kData, at)) != std::string_view::npos;) {
    at += kData.size();
    const bool is_key = body.substr(at).starts_with('"');
    if (is_key) at = std::min(body.find_first_not_of(": \t\r\n", at + 1), body.size());
    if (!body.substr(at).starts_with(is_key ? '"' : ':')) continue;
    const size_t end = std::min(body.find('"', at + 1), body.size());
    text_bytes -= end - std::exchange(at, end);
  }
  if (text_bytes > kMaxTextBytes) {
    throw http::StatusError(
        413, fmt::format("the request's body is larger than {} MiB, not counting its data URLs", kMaxTextBytes >> 20));
  }
}

json::value parse_body(const http::Exchange& exchange) {
  check_text_size(exchange.request().body);
  return parse_json(exchange.request().body, "the request's body");
}

void send_json(http::Exchange& exchange, json::object body, int status = 200) {
  exchange.send({.status = status, .body = to_json_text(std::move(body))});
}

// Runs a route, and sends what it throws.
template <typename Route>
void guarded(http::Exchange& exchange, const Route& route) {
  const std::string& path = exchange.request().path;
  try {
    route();
  } catch (const core::InputError& error) {
    exchange.send(
        error_response(path, error.code() == kModelNotFound ? 404 : 400, word_error(path, error), error.code()));
  } catch (const http::StatusError& error) {
    exchange.send(error_response(path, error.status(), error.what()));
  } catch (const std::exception& error) {
    core::log_error("{} failed: {}", path, error.what());
    exchange.send(error_response(path, 500, error.what()));
  }
}

}  // namespace

Api::Api(const core::PluginRegistry& registry, core::Reloader& reloader, const ServedModels& models)
    : registry_(registry), reloader_(reloader), models_(models), started_(std::time(nullptr)) {}

void Api::handle(const Exchange& exchange) {
  guarded(*exchange, [&] { route(exchange); });
}

void Api::in_background(const Exchange& exchange, SlowAnswer work) {
  const auto gone = std::make_shared<std::atomic<bool>>(false);
  exchange->on_disconnect([gone] { gone->store(true); });
  slow_work_.post(
      [exchange, gone, work = std::move(work)] { guarded(*exchange, [&] { work([gone] { return gone->load(); }); }); });
}

void Api::in_background_if(bool is_slow, const Exchange& exchange, SlowAnswer work) {
  is_slow ? in_background(exchange, std::move(work)) : work({});
}

void Api::route(const Exchange& exchange) {
  struct Route {
    std::string_view method;
    std::string_view path;
    void (Api::*serve)(const Exchange&);
  };
  static constexpr Route kRoutes[] = {
      {"POST", "/v1/chat/completions", &Api::chat_completion},
      {"POST", "/v1/completions", &Api::completion},
      {"POST", "/v1/responses", &Api::response},
      {"POST", "/v1/responses/input_tokens", &Api::response_tokens},
      {"POST", "/v1/messages", &Api::message},
      {"POST", "/v1/messages/count_tokens", &Api::message_tokens},
      {"POST", "/v1/embeddings", &Api::embeddings},
      {"POST", "/v1/images/encode", &Api::latents<answer_encode>},
      {"POST", "/v1/images/decode", &Api::latents<answer_decode>},
      {"POST", "/tokenize", &Api::tokenize},
      {"POST", "/v1/tokenize", &Api::tokenize},
      {"POST", "/detokenize", &Api::detokenize},
      {"POST", "/v1/detokenize", &Api::detokenize},
      {"GET", "/v1/models", &Api::models},
      {"GET", kModelRoute, &Api::model},
      {"GET", "/v1/plugins", &Api::plugins},
      {"POST", "/v1/plugins/reload", &Api::reload},
      {"GET", "/health", &Api::health},
  };

  const http::Request& request = exchange->request();
  const std::string_view path = request.path.starts_with(kModelRoute) ? kModelRoute : request.path;
  const Route* found = std::ranges::find(kRoutes, path, &Route::path);
  if (found == std::end(kRoutes)) {
    return exchange->send(error_response(request.path, 404, "there is no route " + request.path));
  }
  if (found->method != (request.method == "HEAD" ? "GET" : request.method)) {
    http::Response response = error_response(
        request.path, 405, fmt::format("{} takes {}, not {}", request.path, found->method, request.method));
    response.extra_headers = fmt::format("Allow: {}\r\n", found->method);
    return exchange->send(response);
  }
  (this->*found->serve)(exchange);
}

void Api::answer(const Exchange& exchange, ApiCall (*read)(const Field& body)) {
  const json::value body = parse_body(*exchange);
  ApiCall call = read(Field(body));
  call.request.arrival = exchange->arrival();
  Generator& generator = model_for<Generator>(Field(body));
  const bool is_slow = has_media(call.request.prompt);
  in_background_if(is_slow, exchange, [&generator, exchange, call = std::move(call)](const auto& is_cancelled) mutable {
    relay(generator, std::move(call), exchange, is_cancelled);
  });
}

void Api::embeddings(const Exchange& exchange) {
  const json::value body = parse_body(*exchange);
  const auto& model = model_for<core::ImageEmbedder>(Field(body));
  in_background(exchange, [&model, exchange, call = read_embeddings(Field(body))](const auto& is_cancelled) {
    exchange->send({.body = answer_embeddings(model, call, is_cancelled)});
  });
}

template <auto kAnswer>
void Api::latents(const Exchange& exchange) {
  const auto body = std::make_shared<const json::value>(parse_body(*exchange));
  auto& model = model_for<core::LatentModel>(Field(*body));
  in_background(exchange, [&model, exchange, body](const auto& is_cancelled) {
    send_json(*exchange, kAnswer(model, Field(*body), is_cancelled));
  });
}

void Api::with_tokens(const Exchange& exchange, const Field& body, Prompt prompt,
                      json::object (*reply)(const std::vector<int32_t>& tokens, uint32_t context)) {
  const Generator& generator = model_for<Generator>(body);
  const bool is_slow = has_media(prompt);
  in_background_if(is_slow, exchange,
                   [&generator, exchange, reply, prompt = std::move(prompt)](const auto& is_cancelled) mutable {
                     const std::vector<int32_t> tokens = generator.tokenize(std::move(prompt), is_cancelled);
                     send_json(*exchange, reply(tokens, generator.model().context()));
                   });
}

void Api::tokenize(const Exchange& exchange) {
  const json::value body = parse_body(*exchange);
  with_tokens(exchange, Field(body), read_tokenize(Field(body)),
              [](const std::vector<int32_t>& tokens, uint32_t context) {
                return json::object{{"count", tokens.size()},
                                    {"max_model_len", context},
                                    {"tokens", json::array(tokens.begin(), tokens.end())}};
              });
}

void Api::response_tokens(const Exchange& exchange) {
  const json::value body = parse_body(*exchange);
  with_tokens(exchange, Field(body), read_response(Field(body)).request.prompt,
              [](const std::vector<int32_t>& tokens, uint32_t /*context*/) {
                return json::object{{"object", "response.input_tokens"}, {"input_tokens", tokens.size()}};
              });
}

void Api::message_tokens(const Exchange& exchange) {
  const json::value body = parse_body(*exchange);
  with_tokens(exchange, Field(body), read_anthropic_message(Field(body)).request.prompt,
              [](const std::vector<int32_t>& tokens, uint32_t /*context*/) {
                return json::object{{"input_tokens", tokens.size()}};
              });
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

void Api::model(const Exchange& exchange) {
  const std::string id = core::unescape(exchange->request().path.substr(kModelRoute.size()));
  std::optional<json::object> found;
  models_.for_each([&](const auto& model) {
    if (json::object entry = describe_model(model, started_); entry.at("id").as_string() == id)
      found = std::move(entry);
  });
  if (!found) throw core::InputError(fmt::format("there is no model at {}", exchange->request().path), kModelNotFound);
  send_json(*exchange, std::move(*found));
}

void Api::plugins(const Exchange& exchange) { send_json(*exchange, describe_plugins(registry_)); }

void Api::health(const Exchange& exchange) {
  json::array models;
  models_.for_each([&](const auto& model) { models.emplace_back(describe_health(model)); });
  const bool ok = std::ranges::none_of(models, [](const auto& model) { return model.as_object().contains("error"); });
  send_json(*exchange, {{"status", ok ? "ok" : "error"}, {"models", std::move(models)}}, ok ? 200 : 503);
}

}  // namespace tf::host
