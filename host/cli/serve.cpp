#include <memory>
#include <vector>

#include "core/log.h"
#include "host/api/api.h"
#include "host/cli/commands.h"
#include "host/http/server.h"

namespace tf::host {

void serve(const core::PluginRegistry& registry, const Options& options) {
  std::vector<std::unique_ptr<http::Listener>> listeners;
  if (options.tcp) listeners.push_back(http::Listener::tcp(options.host, options.port));
  if (!options.socket.empty()) listeners.push_back(http::Listener::unix_socket(options.socket));

  const ServedModels models(registry, options.models, options.defaults);
  Api api(registry, models, options.api_key);
  http::serve(listeners, api, [&listeners] {
    for (const auto& listener : listeners) core::log_info("listening on {}", listener->url());
  });
  core::log_info("stopping");
}

}  // namespace tf::host
