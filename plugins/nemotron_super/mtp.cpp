#include "plugins/nemotron_super/mtp.h"

#include <string>

#include "sdk/drafters/lilicorr/lilicorr.h"
#include "sdk/families/nemotron_h.h"
#include "sdk/families/nemotron_h_gguf.h"

namespace tf::nemotron_super {

sdk::Drafter describe_mtp(const sdk::Config& config, sdk::Binder& weights, const sdk::Model& model) {
  if (sdk::nemotron_h::is_gguf(config)) return sdk::nemotron_h::gguf::describe_mtp(config, weights, model);
  using sdk::nemotron_h::Kind;
  const uint32_t hidden = model.hidden();
  for (const std::string layers : {"mtp.layers.", "language_model.mtp.layers."}) {
    if (!weights.has(layers + "0.eh_proj.weight")) continue;
    const auto norm = [&](const char* name) { return weights.vector(layers + name + ".weight", {hidden}); };
    // The head's blocks have the sizes of the model's.
    const auto block = [&](Kind kind, const char* number) {
      return sdk::nemotron_h::bind_block(sdk::nemotron_h::text_config(config), {kind, std::nullopt}, weights,
                                         layers + number, hidden);
    };
    return sdk::Mtp{.embedding_norm = norm("0.enorm"),
                    .hidden_norm = norm("0.hnorm"),
                    .projection = weights.matrix(layers + "0.eh_proj", hidden, uint64_t{2} * hidden),
                    .attention = block(Kind::kAttention, "0."),
                    .feed_forward = block(Kind::kMoe, "1."),
                    .final_norm = norm("1.final_layernorm")};
  }
  return {};
}

sdk::Drafter read_drafter(const tf_checkpoint& checkpoint, const sdk::Model& model, const tf_plan_report* report) {
  const auto config = sdk::is_gguf(checkpoint) ? sdk::Config::read(checkpoint, "config.json") : std::nullopt;
  if (config && !sdk::nemotron_h::decline_unless(*config, "nemotron_h")) {
    sdk::Binder weights(checkpoint, *config, report);
    weights.skip_prefixes({"token_embd.", "output_norm.", "output."});  // copies of the model's
    if (sdk::Drafter head = describe_mtp(*config, weights, model)) return head;
  }
  return sdk::describe_lilicorr(checkpoint, model, report);
}

}  // namespace tf::nemotron_super
