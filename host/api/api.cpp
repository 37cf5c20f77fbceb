#include "host/api/api.h"

#include <algorithm>
#include <ctime>
#include <string_view>
#include <utility>

#include "core/models/vision/media_encoder.h"
#include "core/util/error.h"
#include "core/util/log.h"
#include "core/util/percent.h"
#include "core/util/sha256.h"
#include "core/worker/supervisor.h"
#include "host/api/embeddings.h"
#include "host/api/errors.h"
#include "host/api/json_text.h"
#include "host/api/latents.h"
#include "host/api/relay.h"
#include "host/api/status.h"
#include "host/api/stored_turns.h"
#include "host/api/tokenizer_info.h"
#include "host/generation/prompt/attachments.h"

namespace tf::host {
namespace {

namespace json = boost::json;

constexpr std::string_view kModelRoute = "/v1/models/";  // and an id, which may hold slashes

constexpr size_t kMaxDetokenizedBytes = size_t{64} << 20;
constexpr size_t kStoredResponseBytes = size_t{256} << 20;
// A body that unpacks to more is a large one.
constexpr size_t kQuicklyUnpackedBytes = size_t{1} << 20;

// Only requests with the same key and the same salt share what is cached. Empty with neither.
std::string cache_scope(const http::Exchange& exchange, const Body& body) {
  const std::string salt = Field(body.value)["cache_salt"].string_or("");
  return exchange.client().empty() && salt.empty() ? "" : core::sha256_hex(exchange.client() + "\n" + salt);
}

core::IsCancelled when_abandoned(const std::shared_ptr<http::Exchange>& exchange) {
  return [exchange] { return exchange->is_abandoned(); };
}

core::VisionOptions vision_of(const Generator& generator) {
  const auto* encoder = generator.model().media_encoder();
  core::VisionOptions vision = encoder != nullptr ? encoder->options : core::VisionOptions();
  if (encoder == nullptr || encoder->image_marker.empty()) vision.max_images = 0;
  if (encoder == nullptr || encoder->video_marker.empty()) vision.max_videos = 0;
  return vision;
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
    if (error.code() == "cancelled") return;  // nobody is there to be told
    exchange.send(
        error_response(path, error.code() == kModelNotFound ? 404 : 400, word_error(path, error), error.code()));
  } catch (const http::StatusError& error) {
    exchange.send(error_response(path, error.status(), error.what()));
  } catch (const std::bad_alloc&) {
    const http::StatusError error = http::out_of_memory();
    exchange.send(error_response(path, error.status(), error.what()));
  } catch (const std::exception& error) {
    core::log_error("{} failed: {}", path, error.what());
    exchange.send(error_response(path, 500, error.what()));
  }
}

}  // namespace

Api::Api(core::Reloader& reloader, const ServedModels& models)
    : reloader_(reloader),
      models_(models),
      started_(std::time(nullptr)),
      responses_(std::make_shared<ResponseStore>(kStoredResponseBytes)) {}

// Large requests wait for each other, and leave the worker pool to the small.
void Api::handle(const Exchange& exchange) {
  guarded(*exchange, [&] {
    if (exchange->request().method != "POST") return route(exchange);
    const bool is_unpacked = exchange->unpack_body(kQuicklyUnpackedBytes);
    if (is_unpacked && !looks_large(exchange->request())) return route(exchange);
    in_background(large_work_, exchange, [this, exchange, is_unpacked](const auto& /*is_cancelled*/) {
      if (!is_unpacked && !exchange->unpack_body(http::kMaxBodyBytes)) throw http::body_too_large();
      route(exchange);
    });
  });
}

void Api::in_background(SlowWork& threads, const Exchange& exchange, SlowAnswer work) {
  threads.post([exchange, work = std::move(work)] {
    if (!exchange->is_abandoned()) guarded(*exchange, [&] { work(when_abandoned(exchange)); });
  });
}

SlowWork* Api::threads_for(const Body& body, const Prompt& prompt) {
  const bool has_much_text = is_large(body.bytes, prompt);
  if (has_media(prompt)) return has_much_text ? &large_media_work_ : &media_work_;
  return has_much_text && !body.looked_large ? &large_work_ : nullptr;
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
      {"POST", "/detokenize", &Api::detokenize},
      {"GET", "/tokenizer_info", &Api::tokenizer_info},
      {"GET", "/v1/models", &Api::models},
      {"GET", kModelRoute, &Api::model},
      {"GET", "/v1/plugins", &Api::plugins},
      {"POST", "/v1/plugins/reload", &Api::reload},
      {"POST", "/v1/plugins/rollback", &Api::rollback},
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
  if (exchange->is_abandoned()) return;
  Body body = parse_body(*exchange);
  ApiCall call = read(Field(body.value));
  answer(exchange, std::move(body), std::move(call));
}

void Api::response(const Exchange& exchange) {
  if (exchange->is_abandoned()) return;
  Body body = parse_body(*exchange);
  KeepResponse keep = recall_turns(responses_, *exchange, body);
  ApiCall call = read_response(Field(body.value), std::move(keep));
  answer(exchange, std::move(body), std::move(call));
}

void Api::answer(const Exchange& exchange, Body body, ApiCall call) {
  call.request.arrival = exchange->arrival();
  call.request.cache_scope = cache_scope(*exchange, body);
  Generator& generator = model_for<Generator>(body);
  body.value = nullptr;  // rendering needs the room
  SlowWork* threads = threads_for(body, call.request.prompt);
  SlowAnswer work = [&generator, exchange, call = std::move(call)](const auto& is_cancelled) mutable {
    core::throw_if_cancelled(is_cancelled);
    if (!has_media(call.request.prompt)) return relay(generator, std::move(call), exchange, is_cancelled);
    with_readable_attachments(std::exchange(call.request.prompt, {}), vision_of(generator), is_cancelled,
                              [&](Prompt prompt) {
                                ApiCall attempt = call;
                                attempt.request.prompt = std::move(prompt);
                                relay(generator, std::move(attempt), exchange, is_cancelled);
                              });
  };
  threads != nullptr ? in_background(*threads, exchange, std::move(work)) : work(when_abandoned(exchange));
}

void Api::embeddings(const Exchange& exchange) {
  const Body body = parse_body(*exchange);
  const auto& model = model_for<core::ImageEmbedder>(body);
  in_background(media_work_, exchange,
                [&model, exchange, call = read_embeddings(Field(body.value))](const auto& is_cancelled) {
                  exchange->send({.body = answer_embeddings(model, call, is_cancelled)});
                });
}

template <auto kAnswer>
void Api::latents(const Exchange& exchange) {
  const auto body = std::make_shared<const Body>(parse_body(*exchange));
  auto& model = model_for<core::LatentModel>(*body);
  in_background(media_work_, exchange, [&model, exchange, body](const auto& is_cancelled) {
    send_json(*exchange, kAnswer(model, Field(body->value), is_cancelled));
  });
}

void Api::with_tokens(const Exchange& exchange, const Body& body, Prompt prompt,
                      json::object (*reply)(const std::vector<int32_t>& tokens, uint32_t context)) {
  const Generator& generator = model_for<Generator>(body);
  SlowWork* threads = threads_for(body, prompt);
  SlowAnswer work = [&generator, exchange, reply, scope = cache_scope(*exchange, body),
                     prompt = std::move(prompt)](const auto& is_cancelled) mutable {
    with_readable_attachments(std::move(prompt), vision_of(generator), is_cancelled, [&](Prompt&& readable) {
      send_json(*exchange,
                reply(generator.tokenize(std::move(readable), scope, is_cancelled), generator.model().context()));
    });
  };
  if (threads != nullptr) return in_background(*threads, exchange, std::move(work));
  // A client that has only ended its output still gets an answer that is quick.
  work(body.looked_large ? when_abandoned(exchange) : nullptr);
}

void Api::tokenize(const Exchange& exchange) {
  const Body body = parse_body(*exchange);
  with_tokens(exchange, body, read_tokenize(Field(body.value)),
              [](const std::vector<int32_t>& tokens, uint32_t context) {
                return json::object{{"count", tokens.size()},
                                    {"max_model_len", context},
                                    {"tokens", json::array(tokens.begin(), tokens.end())}};
              });
}

void Api::response_tokens(const Exchange& exchange) {
  Body body = parse_body(*exchange);
  recall_turns(responses_, *exchange, body);
  with_tokens(exchange, body, read_response(Field(body.value), nullptr).request.prompt,
              [](const std::vector<int32_t>& tokens, uint32_t /*context*/) {
                return json::object{{"object", "response.input_tokens"}, {"input_tokens", tokens.size()}};
              });
}

void Api::message_tokens(const Exchange& exchange) {
  const Body body = parse_body(*exchange);
  with_tokens(exchange, body, read_anthropic_message(Field(body.value)).request.prompt,
              [](const std::vector<int32_t>& tokens, uint32_t /*context*/) {
                return json::object{{"input_tokens", tokens.size()}};
              });
}

void Api::detokenize(const Exchange& exchange) {
  const Body body = parse_body(*exchange);
  const core::Tokenizer& tokenizer = model_for<Generator>(body).model().tokenizer();
  const Field field = Field(body.value)["tokens"];
  const std::vector<int32_t> tokens = field.token_ids();
  size_t bytes = 0;
  for (const int32_t token : tokens) bytes += tokenizer.token_bytes(token).size();
  if (bytes > kMaxDetokenizedBytes)
    field.refuse(fmt::format("would make more than {} MiB of text", kMaxDetokenizedBytes >> 20));
  json::object reply;
  reply["prompt"] = tokenizer.decode(tokens);
  send_json(*exchange, std::move(reply));
}

void Api::tokenizer_info(const Exchange& exchange) {
  send_json(*exchange, describe_tokenizer(models_.choose<Generator>(std::nullopt)));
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

void Api::plugins(const Exchange& exchange) {
  send_json(*exchange, describe_plugins(models_.supervisor().roster()->plugins));
}

void Api::health(const Exchange& exchange) {
  json::array models;
  models_.for_each([&](const auto& model) { models.emplace_back(describe_health(model)); });
  const bool ok = std::ranges::none_of(models, [](const auto& model) { return model.as_object().contains("error"); });
  send_json(*exchange,
            {{"status", ok ? "ok" : "error"},
             {"models", std::move(models)},
             {"worker", describe_worker(models_.supervisor())}},
            ok ? 200 : 503);
}

}  // namespace tf::host
