#include <cstring>

#include "abi/plugin.h"
#include "sdk/contract/plugin.h"
#include "tests/host/check/row_sum.h"

namespace {

const tf::sdk::contract::Register kCases(add_row_sum_case);

const void* capability(const char* id) {
  return std::strcmp(id, TF_KERNELS) == 0 ? tf::sdk::contract::kernels_table() : nullptr;
}

tf_status serves(const tf_checkpoint* /*checkpoint*/, const char* /*id*/, tf_error* /*error*/) { return TF_NOT_SERVED; }

constexpr const char* kCapabilities[] = {TF_KERNELS, nullptr};
constexpr tf_plugin kPlugin{TF_PLUGIN_SIZE, TF_ABI_VERSION, "A row sum", kCapabilities, capability, serves, nullptr};

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) { return &kPlugin; }
