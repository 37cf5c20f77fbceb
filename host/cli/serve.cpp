#include <csignal>
#include <memory>
#include <vector>

#include "core/log.h"
#include "host/api/api.h"
#include "host/cli/commands.h"
#include "host/http/server.h"

namespace tf::host {

void serve(core::PluginRegistry& registry, const Options& options) {
  std::signal(SIGHUP, SIG_IGN);  // until there is something to reload
  std::vector<std::unique_ptr<http::Listener>> listeners;
  if (options.tcp) listeners.push_back(http::Listener::tcp(options.host, options.port));
  if (!options.socket.empty()) listeners.push_back(http::Listener::unix_socket(options.socket));

  const ServedModels models(registry, options.models, options.defaults);
  core::Reloader reloader(registry, models.seats(), options.reload);
  Api api(registry, reloader, models, options.api_key);
  const auto announce = [&listeners] {
    for (const auto& listener : listeners) core::log_info("listening on {}", listener->url());
  };
  http::serve(listeners, api, announce, [&reloader] { reloader.request(); });
  core::log_info("stopping");
}

}  // namespace tf::host
