#include "host/api/reload.h"

#include <algorithm>
#include <utility>

#include "core/util/error.h"
#include "core/worker/supervisor.h"
#include "host/api/errors.h"
#include "host/api/fields.h"
#include "host/api/json_text.h"
#include "host/api/status.h"

namespace tf::host {
namespace {

namespace json = boost::json;

json::object describe_probe(const core::ProbeComparison& probe) {
  return {{"equal_bits", probe.has_equal_bits},
          {"kl", probe.kl ? json::value(*probe.kl) : json::value()},
          {"old_ms", probe.old_seconds ? json::value(*probe.old_seconds * 1e3) : json::value()},
          {"new_ms", probe.new_seconds * 1e3}};
}

json::object describe_swap(const core::ModelSwap& swap) {
  return {{"model", swap.model},
          {"capability", swap.capability},
          {"way", name_of(swap.outcome.way)},
          {"lanes", swap.outcome.lanes},
          {"unloaded_first", swap.outcome.unloaded_first},
          {"pause_ms", swap.outcome.pause_seconds * 1e3},
          {"reused_bytes", swap.outcome.reused_bytes},
          {"probe", describe_probe(swap.outcome.probe)},
          {"replies_on_old_build", swap.outcome.kept.size()}};
}

json::object describe_reload(const core::ReloadReport& report, const core::Roster& roster) {
  json::array changes;
  bool ok = true;
  for (const auto& [name, plugin] : report) {
    json::object change{{"name", name}, {"path", plugin.file.string()}, {"status", name_of(plugin.change)}};
    if (plugin.change == core::PluginChange::kFailed) {
      change["error"] = plugin.error;
      ok = false;
    }
    if (!plugin.old_build_id.empty()) {
      change["old_build_id"] = plugin.old_build_id;
      change["unmapped"] = plugin.replaced.old_is_unmapped;
    }
    json::array& swaps = change["swaps"].emplace_array();
    for (const core::ModelSwap& swap : plugin.replaced.swaps) swaps.emplace_back(describe_swap(swap));
    changes.emplace_back(std::move(change));
  }
  json::object reply = describe_plugins(roster.plugins);
  reply["ok"] = ok;
  reply["changes"] = std::move(changes);
  return reply;
}

core::ReloadWish read_wish(const std::string& text, bool is_rollback) {
  core::ReloadWish wish{is_rollback};
  const json::value body = text.empty() ? json::value() : parse_json(text, "the request's body");
  if (body.is_null()) return wish;
  const auto is_known = [&](const auto& field) {
    return field.key() == "immediate" || (is_rollback && field.key() == "plugin");
  };
  if (!body.is_object() || !std::ranges::all_of(body.get_object(), is_known)) {
    throw core::InputError(is_rollback ? "a rollback takes no fields but 'plugin' and 'immediate'"
                                       : "a reload takes no fields but 'immediate': it rescans the folders that the "
                                         "server was started with");
  }
  wish.is_immediate = Field(body)["immediate"].boolean().value_or(false);
  if (const Field plugin = Field(body)["plugin"]) wish.plugin = plugin.string();
  return wish;
}

}  // namespace

void answer_reload(core::Reloader& reloader, const core::Supervisor& supervisor, bool is_rollback,
                   const std::shared_ptr<http::Exchange>& exchange) {
  reloader.request(
      read_wish(exchange->request().body, is_rollback),
      [&supervisor, is_rollback, exchange](const core::ReloadReport* report, const std::string& error) {
        exchange->send(report == nullptr
                           ? openai_error(is_rollback ? 400 : 500, error)
                           : http::Response{.body = to_json_text(describe_reload(*report, *supervisor.roster()))});
      });
}

}  // namespace tf::host
