#include "host/api/status.h"

#include <utility>

#include "core/models/vision/image_embedder.h"
#include "core/models/vision/media_encoder.h"
#include "core/worker/remote_jobs.h"
#include "core/worker/supervisor.h"
#include "host/generation/generator.h"

namespace tf::host {

namespace json = boost::json;

namespace {

// What a model of any kind has in /v1/models.
json::object model_entry(const std::string& name, int64_t created, const std::string& plugin,
                         json::array capabilities) {
  return {{"id", name},         {"object", "model"},
          {"created", created}, {"owned_by", "tf-host"},
          {"plugin", plugin},   {"capabilities", std::move(capabilities)}};
}

void add_tower_health(const core::TowerJobs& tower, json::object& health) {
  health.emplace("counters", json::object()).first->value().as_object()["tower_runs"] = tower.runs();
  if (const std::string fault = tower.fault(); !fault.empty()) health["error"] = fault;
}

json::object describe_plugin(const core::PluginInfo& info) {
  json::array companions;
  for (const std::filesystem::path& path : info.companions) companions.emplace_back(path.string());
  return {{"name", info.name},
          {"build_id", info.build_id},
          {"description", info.description},
          {"path", info.path.string()},
          {"companions", std::move(companions)},
          {"capabilities", json::array(info.capabilities.begin(), info.capabilities.end())}};
}

}  // namespace

json::object describe_plugins(const std::vector<core::PluginInfo>& plugins) {
  json::array entries;
  for (const core::PluginInfo& info : plugins) entries.emplace_back(describe_plugin(info));
  return {{"object", "list"}, {"data", std::move(entries)}};
}

json::object describe_worker(const core::Supervisor& supervisor) {
  const core::WorkerHealth health = supervisor.health();
  uint64_t restarts = 0;
  for (const auto& [kind, count] : health.restarts) restarts += count;
  json::array last;
  for (const auto& [time, kind, cause] : health.last_restarts) {
    last.emplace_back(json::object{{"time", time}, {"kind", kind}, {"cause", cause}});
  }
  return {{"pid", health.id != 0 ? json::value(health.id) : json::value()},
          {"state", health.is_up ? "serving" : "restarting"},
          {"restarts", restarts},
          {"last_restarts", std::move(last)}};
}

json::value describe_drafter(const std::optional<core::DrafterSummary>& drafter) {
  if (!drafter) return nullptr;
  return json::object{{"kind", drafter->kind}, {"name", drafter->name}, {"max_depth", drafter->max_depth}};
}

json::object describe_model(const Generator& generator, int64_t created) {
  const core::LanguageModel& model = generator.model();
  json::array capabilities;
  capabilities.emplace_back("completion");
  if (model.has_chat_template()) capabilities.emplace_back("chat");
  if (const core::MediaEncoder* media_encoder = model.media_encoder()) {
    capabilities.emplace_back("vision");
    if (!media_encoder->video_marker.empty()) capabilities.emplace_back("video");
  }
  json::object entry = model_entry(model.name(), created, model.plan().plugin, std::move(capabilities));
  entry["context_length"] = model.context();
  entry["max_model_len"] = model.context();
  entry["family"] = model.plan().family;
  return entry;
}

json::object describe_model(const core::ImageEmbedder& model, int64_t created) {
  const core::TowerSummary plan = model.tower().plan();
  json::object entry = model_entry(model.name(), created, plan.plugin, json::array(1, "embedding"));
  entry["dimensions"] = plan.needs.summary_width;
  return entry;
}

json::object describe_health(const core::ImageEmbedder& model) {
  const core::TowerSummary plan = model.tower().plan();
  json::object health{{"id", model.name()}, {"target", plan.target.name}, {"device_bytes", plan.device_bytes}};
  add_tower_health(model.tower(), health);
  return health;
}

json::object describe_model(const core::LatentModel& model, int64_t created) {
  const core::LatentSummary plan = model.plan();
  json::object entry = model_entry(model.name(), created, plan.plugin, json::array(1, "latent"));
  entry["family"] = plan.family;
  entry["precision"] = plan.precision;
  entry["row_width"] = plan.needs.row_width;
  entry["max_pixels"] = plan.config.max_pixels;
  return entry;
}

json::object describe_health(const core::LatentModel& model) {
  const core::LatentSummary plan = model.plan();
  json::object health{{"id", model.name()},
                      {"target", plan.target.name},
                      {"device_bytes", plan.device_bytes},
                      {"counters", json::object{{"encodes", model.encodes()},
                                                {"decodes", model.decodes()},
                                                {"step_seconds", model.steps().seconds}}}};
  if (const std::string fault = model.fault(); !fault.empty()) health["error"] = fault;
  return health;
}

json::object describe_health(const Generator& generator) {
  const core::LanguageModel& model = generator.model();
  const core::EngineStatus status = generator.status();
  const core::LanguageSummary plan = model.plan();
  json::object health{{"id", model.name()},
                      {"target", plan.target.name},
                      {"drafter", describe_drafter(plan.drafter)},
                      {"device_bytes", plan.device_bytes},
                      {"lanes", plan.fit.lanes},
                      {"lanes_busy", status.active},
                      {"queued", status.queued},
                      {"prompt_tokens", status.prompt_tokens},
                      {"generated_tokens", status.generated_tokens}};
  json::object& counters = health["counters"].emplace_object();
  const std::pair<const char*, uint64_t> counts[] = {{"round_count", status.rounds},
                                                     {"drafter_count", status.drafter_calls},
                                                     {"drafted", status.drafted},
                                                     {"accepted", status.accepted},
                                                     {"cache_hits", status.cache.hits},
                                                     {"cached_tokens", status.cache.cached_tokens},
                                                     {"cache_saves", status.cache.saves},
                                                     {"cache_evictions", status.cache.evictions},
                                                     {"cache_states", status.cache.states},
                                                     {"cache_bytes", status.cache.bytes},
                                                     {"cache_disk_reads", status.cache.disk_reads},
                                                     {"cache_disk_writes", status.cache.disk_writes}};
  for (const auto& [name, value] : counts) counters[name] = value;
  counters["round_seconds"] = status.round_seconds;
  counters["drafter_seconds"] = status.drafter_seconds;
  for (const auto& [name, value] : status.counters) counters[name] = value;
  if (const core::MediaEncoder* media_encoder = model.media_encoder()) {
    counters["row_cache_bytes"] = media_encoder->cache.bytes();
    add_tower_health(media_encoder->tower, health);
  }
  if (!status.fault.empty()) health["error"] = status.fault;
  return health;
}

}  // namespace tf::host
