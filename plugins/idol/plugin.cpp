// Idol's picture encoder, FLUX.2's VAE, and its older siblings.
#include <array>
#include <string_view>

#include "abi/plugin.h"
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

constexpr tf_plugin kPlugin{TF_PLUGIN_SIZE, TF_ABI_VERSION, "Idol's VAE", kCapabilities.data(),
                            capability,     serves,         nullptr};

const tf::sdk::contract::RequireCoverage kEveryKernelHasACase;

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) { return &kPlugin; }
