#include "plugins/idol/describe.h"

#include <fmt/core.h>

#include <utility>

#include "plugins/idol/names.h"
#include "plugins/idol/scaling.h"
#include "sdk/checkpoint/binder.h"
#include "sdk/error.h"

namespace tf::idol {
namespace {

using sdk::Config;

constexpr uint32_t kMaxLevels = 7;

Names names_of(const tf_checkpoint& checkpoint) {
  std::optional<Names> names = sdk::is_gguf(checkpoint) ? std::nullopt : Names::detect(checkpoint);
  if (!names) {
    throw sdk::Error(TF_NOT_SERVED,
                     "the checkpoint is not a VAE: it lacks encoder.conv_in and the blocks after it, under diffusers' "
                     "names and under the native ones");
  }
  return std::move(*names);
}

// A single file may lie beside some other model's config.json.
Config own_config(const tf_checkpoint& checkpoint) {
  const std::optional<Config> config = Config::read(checkpoint, "config.json");
  const bool is_own = config && config->text("_class_name", "").starts_with("AutoencoderKL");
  return is_own ? *config : Config::parse("{}", "config.json");
}

class Describer {
 public:
  Describer(const tf_checkpoint& checkpoint, const tf_plan_report* report)
      : checkpoint_(checkpoint),
        names_(names_of(checkpoint)),
        config_(own_config(checkpoint)),
        weights_(checkpoint, config_, report),
        groups_(config_.size("norm_num_groups", 32)) {
    config_.require_text("act_fn", "silu");
    while (has_block(names_.down_block(levels_, 0))) ++levels_;
    while (has_block(names_.down_block(0, blocks_))) ++blocks_;
    if (levels_ > kMaxLevels) {
      throw sdk::Error(TF_UNSUPPORTED, fmt::format("the VAE has {} levels; the most is {}", levels_, kMaxLevels));
    }
  }

  Vae vae() {
    Vae vae;
    vae.scale = 1U << (levels_ - 1);
    vae.latent_channels = weights_.extent(names_.top("decoder.conv_in.weight"), 2);
    vae.encoder = encoder(vae.latent_channels);
    vae.decoder = decoder(vae.latent_channels);
    const bool is_flux2 = names_.has(names_.top("bn.running_mean")) || names_.has(names_.top("bn.running_var")) ||
                          config_.has("batch_norm_eps");
    is_flux2 ? bind_batch_norm(vae) : read_scaling(checkpoint_, config_, vae);
    vae.is_bf16 = is_bf16_;
    return vae;
  }

 private:
  bool has_block(const std::string& block) const { return names_.has_layer(block + ".conv1"); }
  uint32_t outputs_of(const std::string& layer) const { return weights_.extent(layer + ".weight", 3); }

  sdk::Vector vector(const std::string& tensor, std::initializer_list<uint64_t> shape) {
    const sdk::Vector found = weights_.vector(tensor, shape);
    is_bf16_ = is_bf16_ && found.format == sdk::Format::kBF16;
    return found;
  }

  // Each of these takes `channels_` as its input, and leaves there its output.
  Conv conv(const std::string& layer, Window window, uint32_t outputs) {
    const uint32_t inputs = std::exchange(channels_, outputs);
    const uint32_t side = side_of(window);
    const sdk::Vector weight = vector(layer + ".weight", {outputs, inputs, side, side});
    return {window, inputs, outputs, weight, vector(layer + ".bias", {outputs})};
  }

  Conv projection(const std::string& layer) {
    if (names_.is_native()) return conv(layer, Window::kPoint, channels_);
    const sdk::Vector weight = vector(layer + ".weight", {channels_, channels_});
    return {Window::kPoint, channels_, channels_, weight, vector(layer + ".bias", {channels_})};
  }

  Norm norm(const std::string& layer) {
    if (channels_ % groups_ != 0) {
      throw sdk::Error(TF_BAD_CHECKPOINT,
                       fmt::format("{} has {} channels, which do not make {} groups", layer, channels_, groups_));
    }
    return {channels_, groups_, vector(layer + ".weight", {channels_}), vector(layer + ".bias", {channels_})};
  }

  Residual residual(const std::string& block) {
    const uint32_t inputs = channels_;
    const uint32_t outputs = outputs_of(block + ".conv1");
    Residual residual{norm(block + ".norm1"),
                      conv(block + ".conv1", Window::kSame, outputs),
                      norm(block + ".norm2"),
                      conv(block + ".conv2", Window::kSame, outputs),
                      {}};
    if (inputs != outputs) {
      channels_ = inputs;
      residual.shortcut = conv(names_.shortcut(block), Window::kPoint, outputs);
    }
    return residual;
  }

  void add(decltype(Step::op) op) { steps_.push_back({op, {}}); }
  void name_stage(std::string stage) { steps_.back().stage = std::move(stage); }

  void add_first_conv(const std::string& side) {
    const std::string layer = names_.top(side + ".conv_in");
    add(conv(layer, Window::kSame, outputs_of(layer)));
  }

  void add_middle(const std::string& side) {
    add(residual(names_.mid_block(side, 0)));
    if (config_.flag("mid_block_add_attention", true)) {
      const auto [group_norm, query, key, value, out] = names_.attention(side);
      add(Attention{norm(group_norm), projection(query), projection(key), projection(value), projection(out)});
    }
    add(residual(names_.mid_block(side, 1)));
    name_stage("mid");
  }

  void add_last_conv(const std::string& side, uint32_t outputs) {
    add(norm(names_.last_norm(side)));
    add(conv(names_.top(side + ".conv_out"), Window::kSame, outputs));
  }

  void add_quant_conv(const std::string& side, const char* setting) {
    const std::string layer = names_.quant_conv(side);
    if (config_.flag(setting, names_.has_layer(layer))) add(conv(layer, Window::kPoint, channels_));
  }

  std::vector<Step> encoder(uint32_t latent_channels) {
    channels_ = 3;
    add_first_conv("encoder");
    for (uint32_t level = 0; level < levels_; ++level) {
      for (uint32_t block = 0; block < blocks_; ++block) add(residual(names_.down_block(level, block)));
      if (level + 1 < levels_) add(conv(names_.downsampler(level), Window::kDown, channels_));
      name_stage(fmt::format("down.{}", level));
    }
    add_middle("encoder");
    add_last_conv("encoder", 2 * latent_channels);
    add_quant_conv("encoder", "use_quant_conv");
    name_stage("moments");
    return std::exchange(steps_, {});
  }

  std::vector<Step> decoder(uint32_t latent_channels) {
    channels_ = latent_channels;
    add_quant_conv("decoder", "use_post_quant_conv");
    add_first_conv("decoder");
    add_middle("decoder");
    for (uint32_t level = 0; level < levels_; ++level) {
      for (uint32_t block = 0; block <= blocks_; ++block) add(residual(names_.up_block(level, levels_, block)));
      if (level + 1 < levels_) add(conv(names_.upsampler(level, levels_), Window::kUp, channels_));
      name_stage(fmt::format("up.{}", level));
    }
    add_last_conv("decoder", 3);
    name_stage("picture");
    return std::exchange(steps_, {});
  }

  void bind_batch_norm(Vae& vae) {
    vae.family = "FLUX.2 VAE";
    vae.patch = 2;
    vae.running_mean = vector(names_.top("bn.running_mean"), {vae.row_width()});
    vae.running_variance = vector(names_.top("bn.running_var"), {vae.row_width()});
    vae.variance_epsilon = config_.positive("batch_norm_eps", 1e-4);
    weights_.skip(names_.top("bn.num_batches_tracked"));
  }

  const tf_checkpoint& checkpoint_;
  const Names names_;
  const Config config_;
  sdk::Binder weights_;
  const uint32_t groups_;
  uint32_t levels_ = 0;
  uint32_t blocks_ = 0;  // in one of the encoder's levels
  uint32_t channels_ = 0;
  bool is_bf16_ = true;
  std::vector<Step> steps_;
};

}  // namespace

void require_vae(const tf_checkpoint& checkpoint) { names_of(checkpoint); }

Vae describe(const tf_checkpoint& checkpoint, const tf_plan_report* report) {
  return Describer(checkpoint, report).vae();
}

}  // namespace tf::idol
