#include "host/gate/metrics.h"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <string_view>

#include "core/text/utf8.h"
#include "core/worker/supervisor.h"
#include "host/api/status.h"
#include "host/generation/generator.h"

namespace tf::host {
namespace {

std::string label(std::string_view name, std::string_view value) {
  std::string text = std::string(name) + "=\"";
  for (const char c : value) {
    if (c == '\\' || c == '"' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  return text + '"';
}

// Keeps each family's samples together, as the format asks, in whatever order they come.
class Exposition {
 public:
  void gauge(std::string_view name, std::string_view help, const std::string& labels, double value) {
    sample(family(name, "gauge", help), name, labels, value);
  }

  template <typename Number>
  void counter(std::string_view name, std::string_view help, const std::string& labels, Number value) {
    sample(family(name, "counter", help), name, labels, static_cast<double>(value));
  }

  void histogram(const std::string& name, std::string_view help, const std::string& labels, const Histogram& values) {
    std::string& text = family(name, "histogram", help);
    double count = 0;
    for (size_t i = 0; i < values.counts.size(); ++i) {
      count += static_cast<double>(values.counts[i]);
      const std::string bound = i < values.bounds.size() ? fmt::format("{}", values.bounds[i]) : "+Inf";
      sample(text, name + "_bucket", labels + "," + label("le", bound), count);
    }
    sample(text, name + "_sum", labels, values.sum);
    sample(text, name + "_count", labels, count);
  }

  std::string text() const {
    std::string whole;
    for (const auto& [name, lines] : families_) core::append_repaired_utf8(lines, whole);
    return whole;
  }

 private:
  std::string& family(std::string_view name, std::string_view type, std::string_view help) {
    std::string& text = families_[std::string(name)];
    if (text.empty()) text = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
    return text;
  }

  static void sample(std::string& text, std::string_view name, const std::string& labels, double value) {
    text += fmt::format("{}{{{}}} {}\n", name, labels, std::isfinite(value) ? fmt::format("{}", value) : "NaN");
  }

  std::map<std::string, std::string> families_;
};

void add_replies(const ReplyTotals& totals, const std::string& model, Exposition& out) {
  for (const auto& [reason, count] : totals.by_reason) {
    out.counter("vllm:request_success_total", "Replies, by how they ended.",
                model + "," + label("finished_reason", reason), count);
  }
  const double prompt_tokens = totals.prompt_tokens.sum;
  out.counter("vllm:prompt_tokens_total", "Prompt tokens, cached ones included.", model, prompt_tokens);
  out.counter("vllm:prefix_cache_queries_total", "Prompt tokens looked for in the cache.", model, prompt_tokens);
  out.counter("vllm:prefix_cache_hits_total", "Prompt tokens found in the cache.", model, totals.cached_tokens);
  out.histogram("vllm:request_prompt_tokens", "Tokens in a prompt.", model, totals.prompt_tokens);
  out.histogram("vllm:request_generation_tokens", "Tokens in a reply.", model, totals.generated_tokens);
  out.histogram("vllm:request_queue_time_seconds", "From arrival to a lane.", model, totals.queue_seconds);
  out.histogram("vllm:request_prefill_time_seconds", "From a lane to the first token.", model, totals.prefill_seconds);
  out.histogram("vllm:time_to_first_token_seconds", "From arrival to the first token.", model,
                totals.first_token_seconds);
  out.histogram("vllm:request_decode_time_seconds", "From the first token to the last.", model, totals.decode_seconds);
  out.histogram("vllm:request_time_per_output_token_seconds", "A reply's mean time between tokens.", model,
                totals.token_seconds);
  out.histogram("vllm:e2e_request_latency_seconds", "From arrival to the last token.", model, totals.whole_seconds);
}

void add_lanes(const Generator& generator, const std::string& model, Exposition& out) {
  const core::EngineStatus status = generator.status();
  const core::MemoryFit fit = generator.model().plan().fit;
  out.gauge("tf_host_lanes", "Requests that can run at once.", model, fit.lanes);
  out.gauge("vllm:num_requests_running", "Requests in lanes.", model, status.active);
  out.gauge("vllm:num_requests_waiting", "Requests waiting for a lane.", model, status.queued);
  out.gauge(
      "vllm:kv_cache_usage_perc", "The share of the KV pool in use, from 0 to 1.", model,
      fit.pool_tokens == 0 ? 0 : static_cast<double>(status.pool_tokens_used) / static_cast<double>(fit.pool_tokens));
  out.counter("vllm:generation_tokens_total", "Tokens generated.", model, status.generated_tokens);
  out.counter("vllm:num_preemptions_total", "Lanes evicted from a full KV pool.", model, status.evictions);
  out.counter("vllm:spec_decode_num_draft_tokens_total", "Tokens drafted.", model, status.drafted);
  out.counter("vllm:spec_decode_num_accepted_tokens_total", "Drafted tokens accepted.", model, status.accepted);
  add_replies(generator.stats().totals(), model, out);
}

void add_health(const boost::json::object& health, const std::string& model, Exposition& out) {
  out.gauge("tf_host_model_up", "0 once the model can serve no more.", model, health.contains("error") ? 0 : 1);
  out.gauge("tf_host_device_bytes", "Memory planned for the model.", model,
            health.at("device_bytes").to_number<double>());
  const boost::json::value* counters = health.if_contains("counters");
  if (counters == nullptr) return;
  for (const auto& counter : counters->as_object()) {
    out.gauge("tf_host_model_counter", "The counters of /health, the plugin's own included.",
              model + "," + label("name", counter.key()), counter.value().to_number<double>());
  }
}

}  // namespace

std::string write_metrics(const ServedModels& models, const RequestLog& log) {
  Exposition out;
  models.for_each([&]<typename Model>(const Model& model) {
    const boost::json::object health = describe_health(model);
    const std::string labels = label("model_name", health.at("id").as_string());
    add_health(health, labels, out);
    if constexpr (std::is_same_v<Model, Generator>) add_lanes(model, labels, out);
  });
  const core::WorkerHealth worker = models.supervisor().health();
  out.gauge("tf_host_worker_up", "0 while a new worker is starting.", "", worker.is_up ? 1 : 0);
  for (const auto& [kind, count] : worker.restarts) {
    out.counter("tf_host_worker_restarts_total", "Workers that were lost, by cause.", label("kind", kind), count);
  }
  const std::shared_ptr<const core::Roster> roster = models.supervisor().roster();
  for (const core::PluginInfo& plugin : roster->plugins) {
    out.gauge("tf_host_plugin_info", "The loaded builds.",
              label("name", plugin.name) + "," + label("build_id", plugin.build_id), 1);
  }
  for (const auto& [status, count] : log.counts_by_status()) {
    out.counter("tf_host_http_requests_total", "Requests, by status; 499 if the answer was cut short.",
                label("status", std::to_string(status)), count);
  }
  return out.text();
}

}  // namespace tf::host
