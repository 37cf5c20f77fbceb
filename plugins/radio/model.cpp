#include "plugins/radio/model.h"

#include <fmt/core.h>

#include "plugins/radio/omni.h"
#include "plugins/radio/standalone.h"
#include "sdk/error.h"

namespace tf::radio {
namespace {

bool is_omni(const sdk::Config& config) { return config.text("model_type", "") == "nemotron_h_omni"; }

}  // namespace

void FeatureNormalizer::copy_weights() {
  copy = std::make_shared<std::vector<std::byte>>(transform.data, transform.data + transform.stored_bytes());
  copy->insert(copy->end(), mean.data, mean.data + sdk::row_bytes(mean.format, mean.size));
  transform.data = copy->data();
  mean.data = transform.data + transform.stored_bytes();
}

sdk::Config own_config(const tf_checkpoint& checkpoint) {
  if (sdk::is_gguf(checkpoint)) throw sdk::Error(TF_NOT_SERVED, "a RADIO tower is not read from a GGUF file");
  const std::optional<sdk::Config> config = sdk::Config::read(checkpoint, "config.json");
  if (!config) throw sdk::Error(TF_NOT_SERVED, "the checkpoint has no config.json");
  if (is_omni(*config)) {
    if (!config->has("vision_config")) throw sdk::Error(TF_NOT_SERVED, "config.json has no vision_config");
  } else if (!is_standalone(*config)) {
    throw sdk::Error(TF_NOT_SERVED, fmt::format(R"(model_type is "{}", not "nemotron_h_omni" or "radio")",
                                                config->text("model_type", "")));
  }
  return *config;
}

Model describe(const tf_checkpoint& checkpoint, const tf_plan_report* report) {
  const sdk::Config config = own_config(checkpoint);
  sdk::Binder weights(checkpoint, config, report);
  return is_omni(config) ? describe_omni(checkpoint, config, weights)
                         : describe_standalone(checkpoint, config, weights, report != nullptr);
}

}  // namespace tf::radio
