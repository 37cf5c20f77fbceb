#include "host/gate/gate.h"

#include <fmt/core.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "core/plugins/kernels/records_json.h"
#include "core/worker/supervisor.h"
#include "host/api/api.h"
#include "host/api/errors.h"
#include "host/api/json_text.h"
#include "host/api/status.h"
#include "host/gate/metrics.h"
#include "host/generation/generator.h"
#include "host/http/content_coding.h"
#include "host/page/page.h"

namespace tf::host {
namespace {

namespace json = boost::json;

size_t lane_count(const ServedModels& models) {
  size_t lanes = 0;
  models.for_each([&]<typename Model>(const Model& model) {
    if constexpr (std::is_same_v<Model, Generator>) {
      lanes += model.model().plan().fit.lanes;
    } else {
      ++lanes;
    }
  });
  return lanes;
}

bool wants_a_model(const http::Request& request) {
  const std::string& path = request.path;
  return request.method == "POST" && !path.ends_with("tokenize") && !path.ends_with("_tokens") &&
         !path.starts_with("/v1/plugins/");
}

json::object describe_kernels(const core::Roster& roster) {
  json::array plugins;
  for (size_t i = 0; i < roster.plugins.size(); ++i) {
    plugins.emplace_back(json::object{{"name", roster.plugins[i].name},
                                      {"build_id", roster.plugins[i].build_id},
                                      {"kernels", core::records_as_json(roster.kernels[i])}});
  }
  return {{"object", "list"}, {"data", std::move(plugins)}};
}

}  // namespace

Gate::Gate(Api& api, const ServedModels& models, Access access, uint32_t max_queue)
    : api_(api),
      models_(models),
      access_(std::move(access)),
      most_open_(lane_count(models) + max_queue),
      share_(std::max<size_t>(1, most_open_ / std::max<size_t>(1, access_.key_count()))) {}

std::optional<http::Response> Gate::screen(const http::Request& head) const {
  if (auto answer = access_.screen(head)) return answer;
  if (!fault_.empty() && head.method == "POST") return error_response(head.path, 503, fault_);
  if (const std::string_view coding = head.header("content-encoding");
      http::coding_named(coding) == http::Coding::kUnsupported) {
    return error_response(head.path, 415,
                          fmt::format("the request's body may be compressed with gzip or zstd, not {}", coding));
  }
  return std::nullopt;
}

http::Response Gate::refusal(const http::Request& head, const http::StatusError& error) const {
  return error_response(head.path, error.status(), error.what());
}

void Gate::observe(http::Exchange& exchange) {
  exchange.add_headers(access_.cors_headers(exchange.request()));
  exchange.set_client(access_.client_of(exchange.request()));
  exchange.on_end(
      [log = log_](const http::Request& request, const http::Outcome& outcome) { log->add(request, outcome); });
}

void Gate::handle(const std::shared_ptr<http::Exchange>& exchange) {
  const http::Request& request = exchange->request();
  try {
    if (const auto answer = own_route(request)) return exchange->send(*answer);
  } catch (const std::exception& error) {
    return exchange->send(error_response(request.path, 500, error.what()));
  }
  if (!wants_a_model(request) || admit(exchange)) return api_.handle(exchange);
  exchange->send(error_response(
      request.path, 429,
      fmt::format("the queue is full, with {} or more requests running or waiting (--max-queue)", most_open_),
      "rate_limit_exceeded"));
}

std::string Gate::fault() {
  models_.for_each([&](const auto& model) {
    const json::object health = describe_health(model);
    if (const json::value* error = health.if_contains("error")) fault_ = error->as_string();
  });
  return fault_;
}

std::optional<http::Response> Gate::own_route(const http::Request& request) const {
  if (request.method != "GET" && request.method != "HEAD") return std::nullopt;
  if (request.path == "/") return web_page();
  if (request.path == "/v1/plugins/kernels")
    return http::Response{.body = to_json_text(describe_kernels(*models_.supervisor().roster()))};
  if (request.path != "/metrics") return std::nullopt;
  return http::Response{.body = write_metrics(models_, *log_),
                        .content_type = "text/plain; version=0.0.4; charset=utf-8"};
}

// Counting exchanges, and not a model's queue, covers those that are still being prepared, and every kind of model.
bool Gate::admit(const std::shared_ptr<http::Exchange>& exchange) {
  const std::lock_guard lock(mutex_);
  size_t own = 0;
  std::erase_if(open_, [&](const std::weak_ptr<http::Exchange>& weak) {
    const auto other = weak.lock();
    if (!other || other->is_answered()) return true;
    if (other->client() == exchange->client()) ++own;
    return false;
  });
  if (open_.size() >= most_open_ && own >= share_) return false;
  open_.push_back(exchange);
  return true;
}

}  // namespace tf::host
