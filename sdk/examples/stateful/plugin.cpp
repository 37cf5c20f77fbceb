// The bundled model with one more block, which has state. The block only declares that state: the engine plans it,
// snapshots it, rolls it back after rejected drafts and hands it to the next build.
#include <array>

#include "echo.h"
#include "sdk/engine/language_plugin.h"
#include "sdk/families/nemotron_h.h"

namespace {

using namespace tf::sdk;

struct EchoMixer {
  Matrix projection;  // [hidden, hidden]

  void lower(Builder& build, const Operand& input, const Rows& output) const {
    const uint32_t width = projection.rows;
    const Echo op{.input = build.project("projection", projection, input),
                  .average = build.recurrent_state("echo average", width),
                  .inputs = build.replay_ring<float>("echo inputs", width, 0),
                  .history = build.paged<float>("echo history", {width}),
                  .gain = 0.01F,
                  .output = output};
    build.add("echo", op).replays = true;
  }
};

std::optional<std::string> decline(const Config& config) {
  return nemotron_h::decline_unless(config, "nemotron_h_puzzle");
}

Model describe(const Config& config, Binder& weights) {
  Model model = nemotron_h::describe(config, nemotron_h::configured_layers(nemotron_h::text_config(config)), weights);
  // A real family would bind weights of its own. This one borrows some that the model has.
  const EchoMixer echo{model.embeddings.slice_rows(0, model.hidden())};
  model.blocks.push_back({model.head.norm, echo});
  return model;
}

constexpr std::array<Property, 1> kProperties = {{{TF_PROPERTY_FAMILY, "Stateful"}}};
constexpr LanguageFamily kFamily{"A block with state of its own", decline, describe, kProperties};

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) { return language_plugin(kFamily); }
