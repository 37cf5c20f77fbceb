// Lends Python the host's own loader, checkpoint and device, so that it can call a plugin's tables through ctypes.
#include <exception>
#include <memory>
#include <optional>

#include "core/checkpoint/checkpoint.h"
#include "core/device/lease.h"
#include "core/plugins/plugin.h"
#include "core/util/abi_error.h"

namespace core = tf::core;

struct Rig {
  Rig(const char* plugin_file, const char* model, const char* target_name, uint32_t threads)
      : plugin(plugin_file), checkpoint(model), target(core::choose_target(target_name, threads)) {}

  core::Plugin plugin;
  core::Checkpoint checkpoint;
  core::Target target;
  tf_target abi_target = target.abi();
  std::optional<core::DeviceLease> lease;
};

namespace {

// Null if `make` throws.
template <typename Make>
auto or_null(tf_error* error, const Make& make) -> decltype(make()) {
  try {
    return make();
  } catch (const std::exception& thrown) {
    core::refuse(error, TF_INTERNAL, thrown.what());
    return nullptr;
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Rig* rig_open(const char* plugin, const char* model, const char* target, uint32_t threads, tf_error* error) {
  return or_null(error, [&] { return new Rig(plugin, model, target, threads); });
}

void rig_close(Rig* rig) { delete rig; }

const tf_checkpoint* rig_checkpoint(Rig* rig) { return &rig->checkpoint.abi(); }

const tf_target* rig_target(Rig* rig) { return &rig->abi_target; }

// Null if the plugin does not serve it for the checkpoint.
const void* rig_capability(Rig* rig, const char* id, tf_error* error) {
  const std::optional<std::string> refusal = rig->plugin.refusal(rig->checkpoint.abi(), id);
  if (refusal) core::refuse(error, TF_NOT_SERVED, *refusal);
  return refusal ? nullptr : rig->plugin.capability(id);
}

const tf_device* rig_device(Rig* rig, tf_error* error) {
  return or_null(error, [&] {
    return &rig->lease.emplace(core::Device::open(rig->target, std::nullopt), rig->target, rig->checkpoint.id()).abi();
  });
}

}  // extern "C"
#pragma GCC visibility pop
