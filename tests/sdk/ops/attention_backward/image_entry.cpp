// Makes image.cu a plugin that offers only its kernels.
#include <string_view>

#include "abi/plugin.h"
#include "sdk/contract/plugin.h"
#include "sdk/engine/guarded.h"
#include "sdk/ops/attention_backward/cases.h"
#include "tests/sdk/ops/attention_backward/image.h"

namespace {

namespace contract = tf::sdk::contract;

const contract::Register kCases([](contract::Cases& cases) { add_cases(cases, tf::testing::image_kernels()); });
const contract::RequireCoverage kCovered;

const void* capability(const char* id) {
  return std::string_view(id) == TF_KERNELS ? contract::kernels_table() : nullptr;
}

tf_status serves(const tf_checkpoint* /*checkpoint*/, const char* /*id*/, tf_error* error) {
  return tf::sdk::fail(error, TF_NOT_SERVED, "this image holds kernels and serves no checkpoint");
}

constexpr const char* kCapabilities[] = {TF_KERNELS, nullptr};
constexpr tf_plugin kPlugin = {
    TF_PLUGIN_SIZE, TF_ABI_VERSION, "Attention's backward kernels", kCapabilities, capability, serves, nullptr};

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) { return &kPlugin; }
