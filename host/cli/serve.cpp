#include <memory>
#include <set>
#include <vector>

#include "core/error.h"
#include "core/log.h"
#include "host/api/api.h"
#include "host/cli/commands.h"
#include "host/http/server.h"

namespace tf::host {
namespace {

std::vector<std::unique_ptr<Generator>> load_models(const core::PluginRegistry& registry, const Options& options) {
  std::vector<std::unique_ptr<Generator>> generators;
  std::set<std::string> names;
  for (const core::ModelOptions& model : options.models) {
    generators.push_back(std::make_unique<Generator>(registry, model, options.defaults));
    if (const std::string& name = generators.back()->model().name(); !names.insert(name).second) {
      throw core::InputError(fmt::format("two models are named \"{}\"; give each its own --name", name));
    }
  }
  return generators;
}

}  // namespace

void serve(const core::PluginRegistry& registry, const Options& options) {
  std::vector<std::unique_ptr<http::Listener>> listeners;
  if (options.tcp) listeners.push_back(http::Listener::tcp(options.host, options.port));
  if (!options.socket.empty()) listeners.push_back(http::Listener::unix_socket(options.socket));

  Api api(registry, load_models(registry, options), options.api_key);
  http::serve(listeners, api, [&listeners] {
    for (const auto& listener : listeners) core::log_info("listening on {}", listener->url());
  });
  core::log_info("stopping");
}

}  // namespace tf::host
