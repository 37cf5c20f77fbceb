#include "sdk/drafters/lilicorr/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "sdk/base/limits.h"
#include "sdk/drafters/lilicorr/lilicorr.h"
#include "sdk/error.h"

namespace tf::sdk {
namespace {

constexpr const char* kArchitecture = "LiLiCorrDraftModel";

void require_same(const Config& config, std::string_view key, uint32_t of_model) {
  if (config.size(key) == of_model) return;
  config.at(key).refuse(TF_BAD_CHECKPOINT, fmt::format("the model's is {}: it was made for another model", of_model));
}

[[noreturn]] void refuse_depth(const Config& value, const Model& model) {
  value.refuse(TF_BAD_CHECKPOINT,
               fmt::format("the model has {} blocks: it was made for another model", model.blocks.size()));
}

// `first` is the number that stands for the output of the model's first block.
std::vector<uint32_t> read_taps(const Config& ids, uint32_t first, const Model& model) {
  std::vector<uint32_t> taps;
  for (const Config& id : ids.items()) {
    taps.push_back(id.as_integer(first, kMaxSize) - first);
    if (taps.back() >= model.blocks.size()) refuse_depth(id, model);
  }
  if (taps.empty()) ids.refuse(TF_BAD_CHECKPOINT, "at least one block is needed");
  return taps;
}

void read_block(const Config& rows, const Config& mask, const Config& window, const Model& model,
                LiLiCorrSettings& out) {
  out.block_rows = rows.as_integer(2, kMaxDraftDepth + 1);
  out.mask_token = static_cast<int32_t>(mask.as_integer(0, model.vocab() - 1));
  out.window = std::min(window.as_integer(out.block_rows, kMaxSize), model.max_context + out.block_rows);
}

void read_heads(const Config& config, const char* heads, const char* kv_heads, const char* head_dim,
                LiLiCorrSettings& out) {
  out.heads = config.size(heads);
  out.kv_heads = config.size(kv_heads);
  out.head_dim = config.size(head_dim);
  config.require_multiple(heads, out.heads, kv_heads, out.kv_heads);
  config.require_multiple(head_dim, out.head_dim, "a pair", 2);
}

// The keys of these two differ between the formats only in a prefix.
void read_conv(const Config& config, const std::string& prefix, const Model& model, LiLiCorrSettings& out) {
  out.conv_group = config.size(prefix + "conv_group_size");
  config.require_multiple("hidden_size", model.hidden(), prefix + "conv_group_size", out.conv_group);
  if (config.size(prefix + "conv_kernel_size") != BlockConv::kTaps) {
    config.at(prefix + "conv_kernel_size").refuse(TF_UNSUPPORTED, "only 2 taps are supported");
  }
}

void read_corrector(const Config& config, const std::string& prefix, const Model& model, LiLiCorrSettings& out) {
  out.corrector_layers = config.size(prefix + "num_layers");
  out.corrector_width = config.size(prefix + "hidden_size");
  out.corrector_heads = config.size(prefix + "num_heads");
  config.require_multiple(prefix + "hidden_size", out.corrector_width, prefix + "num_heads", out.corrector_heads);
  out.factor_width = config.size(prefix + "factor_dim");
  out.candidates = config.at(prefix + "candidate_topk").as_integer(2, std::min(kMaxCandidates, model.vocab()));
  out.score_scale = static_cast<float>(config.positive(prefix + "logit_scale"));
  out.least_length = static_cast<float>(config.positive(prefix + "vector_eps"));
}

LiLiCorrSettings read_config_json(const Config& config, const Model& model) {
  const Config inner = config.at("dflash_config");
  require_same(config, "hidden_size", model.hidden());
  require_same(config, "vocab_size", model.vocab());
  config.require_text("hidden_act", "silu");
  config.require_off("attention_bias");
  config.require_absent("rope_scaling");
  inner.require_off("causal");
  // Bolt's drafter says 0.
  const std::optional<Config> blocks = config.find("num_target_layers");
  if (blocks && blocks->as_integer(0, kMaxSize) != 0 && blocks->as_integer(0, kMaxSize) != model.blocks.size()) {
    refuse_depth(*blocks, model);
  }
  const Config rope = config.find("rope_parameters").value_or(config);
  rope.require_text("rope_type", "default");

  LiLiCorrSettings settings;
  const Config window = inner.has("swa_window_size") ? inner.at("swa_window_size") : config.at("sliding_window");
  read_block(config.at("block_size"), inner.at("mask_token_id"), window, model, settings);
  settings.norm_epsilon = static_cast<float>(config.positive("rms_norm_eps"));
  settings.taps = read_taps(inner.at("target_layer_ids"), 0, model);
  settings.declares_head = config.flag("has_own_lm_head", false) || inner.flag("has_own_lm_head", false);
  settings.declares_sinks = config.flag("attention_sink_bias", false) || inner.flag("attention_sink_bias", false);
  settings.layers = config.size("num_hidden_layers");
  read_heads(config, "num_attention_heads", "num_key_value_heads", "head_dim", settings);
  settings.rope_theta = rope.positive("rope_theta");
  settings.mlp_width = config.size("intermediate_size");
  read_conv(inner, "", model, settings);
  read_corrector(inner, "lilicorr_", model, settings);
  settings.corrector_mlp_width = static_cast<uint32_t>(
      std::min<double>(inner.positive("lilicorr_mlp_ratio") * settings.corrector_width, kMaxSize));
  return settings;
}

LiLiCorrSettings read_gguf(const Config& metadata, const Config& tokenizer, const Model& model) {
  require_same(metadata, "dflash.embedding_length", model.hidden());
  metadata.require_text("dflash.hidden_activation", "silu");
  metadata.require_text("dflash.rope.scaling.type", "none");
  metadata.require_off("dflash.attention.causal");

  LiLiCorrSettings settings;
  read_block(metadata.at("dflash.block_size"), tokenizer.at("mask_token_id"),
             metadata.at("dflash.attention.sliding_window"), model, settings);
  settings.norm_epsilon = static_cast<float>(metadata.positive("dflash.attention.layer_norm_rms_epsilon"));
  settings.taps = read_taps(metadata.at("dflash.target_layers"), 1, model);  // 0 is the embeddings
  settings.layers = metadata.size("dflash.block_count");
  read_heads(metadata, "dflash.attention.head_count", "dflash.attention.head_count_kv", "dflash.attention.key_length",
             settings);
  settings.rope_theta = metadata.positive("dflash.rope.freq_base");
  settings.mlp_width = metadata.size("dflash.feed_forward_length");
  read_conv(metadata, "dflash.", model, settings);
  read_corrector(metadata, "lilicorr.", model, settings);
  settings.corrector_mlp_width = metadata.size("lilicorr.mlp_hidden_size");
  return settings;
}

}  // namespace

Config lilicorr_config(const tf_checkpoint& checkpoint) {
  const std::optional<Config> config = Config::read(checkpoint, "config.json");
  if (config && is_gguf(checkpoint)) {
    if (config->text("general.architecture") == "dflash" && config->has("lilicorr.hidden_size")) return *config;
    throw Error(TF_NOT_SERVED,
                R"(the GGUF holds neither an MTP head of the model's architecture nor a LiLiCorr "dflash")");
  }
  const std::optional<Config> listed = config ? config->find("architectures") : std::nullopt;
  if (!config || !listed ||
      std::ranges::none_of(listed->items(), [](const Config& name) { return name.as_text() == kArchitecture; })) {
    throw Error(TF_NOT_SERVED, fmt::format("it has no config.json that lists the architecture {}, the only kind served",
                                           kArchitecture));
  }
  return *config;
}

LiLiCorrSettings read_lilicorr_settings(const tf_checkpoint& checkpoint, const Config& config, const Model& model) {
  if (!is_gguf(checkpoint)) return read_config_json(config, model);
  const std::optional<Config> tokenizer = Config::read(checkpoint, "tokenizer_config.json");
  if (!tokenizer) throw Error(TF_BAD_CHECKPOINT, "the GGUF's tokenizer, which has the mask token, cannot be read");
  return read_gguf(config, *tokenizer, model);
}

}  // namespace tf::sdk
