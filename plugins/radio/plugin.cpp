// The RADIO vision tower.
#include "abi/plugin.h"

#include <array>
#include <string_view>

#include "sdk/contract/plugin.h"
#include "sdk/engine/guarded.h"

namespace {

constexpr std::array<const char*, 2> kCapabilities = {TF_KERNELS, nullptr};

const void* capability(const char* id) {
  return id != nullptr && std::string_view(id) == TF_KERNELS ? tf::sdk::contract::kernels_table() : nullptr;
}

tf_status serves(const tf_checkpoint* /*checkpoint*/, const char* /*id*/, tf_error* error) {
  return tf::sdk::fail(error, TF_NOT_SERVED, "the plugin does not have that capability");
}

constexpr tf_plugin kPlugin{TF_PLUGIN_SIZE, TF_ABI_VERSION, "RADIO", kCapabilities.data(), capability, serves, nullptr};

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) { return &kPlugin; }
