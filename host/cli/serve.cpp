#include <csignal>
#include <memory>
#include <utility>
#include <vector>

#include "core/serving/lanes/thermal_throttle.h"
#include "core/util/log.h"
#include "core/util/memory.h"
#include "host/api/api.h"
#include "host/cli/commands.h"
#include "host/gate/gate.h"
#include "host/http/server.h"

namespace tf::host {

void serve(const Options& options) {
  std::signal(SIGHUP, SIG_IGN);  // until there is something to reload
  // Settings that can be wrong come before the long load.
  core::thermal_limits_from_environment();
  GateOptions gate_options = options.gate;
  gate_options.hosts.push_back(options.host);
  Access access(gate_options);
  std::vector<std::unique_ptr<http::Listener>> listeners;
  if (options.tcp) listeners.push_back(http::Listener::tcp(options.host, options.port));
  if (!options.socket.empty()) listeners.push_back(http::Listener::unix_socket(options.socket));
  if (!access.has_keys() && !listeners.front()->is_local()) {
    core::log_warning("{} is open to other machines, and anyone there can use it: set --api-key",
                      listeners.front()->url());
  }

  const std::jthread trimmer = core::return_freed_memory();
  const ServedModels models(options.plugin_folders, options.models, options.defaults, options.reload);
  core::Reloader reloader(models.supervisor(), options.plugin_folders, options.reload);
  Api api(reloader, models);
  Gate gate(api, models, std::move(access), options.gate.max_queue);
  http::serve(std::move(listeners), options.limits, gate, [&reloader] { reloader.request(); });
  core::log_info("stopping");
}

}  // namespace tf::host
