#include "host/api/status.h"

#include <utility>

namespace tf::host {

namespace json = boost::json;

json::object describe_plugins(const core::PluginRegistry& registry) {
  json::array plugins;
  for (const auto& plugin : registry.plugins()) {
    const core::PluginInfo& info = plugin->info();
    plugins.emplace_back(
        json::object{{"name", info.name},
                     {"build_id", info.build_id},
                     {"description", info.description},
                     {"path", info.path.string()},
                     {"capabilities", json::array(info.capabilities.begin(), info.capabilities.end())}});
  }
  return {{"object", "list"}, {"data", std::move(plugins)}};
}

json::object describe_model(const core::LanguageModel& model, int64_t created) {
  json::array capabilities;
  capabilities.emplace_back("completion");
  if (model.has_chat_template()) capabilities.emplace_back("chat");
  return {{"id", model.name()},
          {"object", "model"},
          {"created", created},
          {"owned_by", "tf-host"},
          {"context_length", model.context()},
          {"max_model_len", model.context()},
          {"family", model.plan().family},
          {"plugin", model.plan().plugin->info().name},
          {"capabilities", std::move(capabilities)}};
}

json::object describe_health(const core::LanguageModel& model) {
  const core::EngineStatus status = model.status();
  json::object health{{"id", model.name()},
                      {"target", model.plan().target.name},
                      {"device_bytes", model.plan().fit.used_bytes()},
                      {"lanes", model.plan().fit.lanes},
                      {"lanes_busy", status.active},
                      {"queued", status.queued},
                      {"prompt_tokens", status.prompt_tokens},
                      {"generated_tokens", status.generated_tokens}};
  json::object& counters = health["counters"].emplace_object();
  for (const auto& [name, value] : status.counters) counters[name] = value;
  if (!status.fault.empty()) health["error"] = status.fault;
  return health;
}

}  // namespace tf::host
