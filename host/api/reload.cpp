#include "host/api/reload.h"

#include <utility>

#include "core/util/error.h"
#include "host/api/errors.h"
#include "host/api/json_text.h"
#include "host/api/status.h"

namespace tf::host {
namespace {

namespace json = boost::json;

json::object describe_swap(const core::ModelSwap& swap) {
  return {{"model", swap.model},
          {"capability", swap.capability},
          {"way", name_of(swap.outcome.way)},
          {"lanes", swap.outcome.lanes},
          {"unloaded_first", swap.outcome.unloaded_first},
          {"pause_ms", swap.outcome.pause_seconds * 1e3},
          {"reused_bytes", swap.outcome.reused_bytes}};
}

json::object describe_reload(const core::ReloadReport& report) {
  json::array loaded;
  for (const core::PluginInfo& info : report.loaded) loaded.emplace_back(describe_plugin(info));
  json::array changes;
  bool ok = true;
  for (const auto& [name, plugin] : report.by_name) {
    if (plugin.change == core::PluginChange::kUnchanged) continue;
    json::object change{{"name", name}, {"path", plugin.file.string()}, {"status", name_of(plugin.change)}};
    if (plugin.change == core::PluginChange::kFailed) {
      change["error"] = plugin.error;
      ok = false;
    }
    if (!plugin.old_build_id.empty()) {
      change["old_build_id"] = plugin.old_build_id;
      change["unmapped"] = plugin.old_is_unmapped;
    }
    json::array& swaps = change["swaps"].emplace_array();
    for (const core::ModelSwap& swap : plugin.swaps) swaps.emplace_back(describe_swap(swap));
    changes.emplace_back(std::move(change));
  }
  return {{"object", "list"}, {"ok", ok}, {"changes", std::move(changes)}, {"data", std::move(loaded)}};
}

}  // namespace

void answer_reload(core::Reloader& reloader, const std::shared_ptr<http::Exchange>& exchange) {
  if (const std::string& body = exchange->request().body; !body.empty()) {
    const json::value fields = parse_json(body, "the request's body");
    if (!fields.is_null() && !(fields.is_object() && fields.get_object().empty())) {
      throw core::InputError("a reload takes no fields: it rescans the folders that the server was started with");
    }
  }
  reloader.request([exchange](const core::ReloadReport* report, const std::string& error) {
    exchange->send(report == nullptr ? openai_error(500, error)
                                     : http::Response{.body = to_json_text(describe_reload(*report))});
  });
}

}  // namespace tf::host
