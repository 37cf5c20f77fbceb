// Makes image.cu a plugin that offers only its kernels.
#include "sdk/base/plugin.h"
#include "sdk/contract/plugin.h"
#include "sdk/error.h"
#include "sdk/ops/attention_backward/cases.h"
#include "tests/sdk/ops/attention_backward/image.h"

namespace {

namespace contract = tf::sdk::contract;

const contract::Register kCases([](contract::Cases& cases) { add_cases(cases, tf::testing::image_kernels()); });
const contract::RequireCoverage kCovered;

void serve_none(const tf_checkpoint& /*checkpoint*/) {
  throw tf::sdk::Error(TF_NOT_SERVED, "this image holds kernels and serves no checkpoint");
}

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) {
  return tf::sdk::plugin_table("Attention's backward kernels", {{TF_KERNELS, contract::kernels_table()}}, serve_none);
}
