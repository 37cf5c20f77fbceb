#include "sdk/families/nemotron_h_gguf.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "sdk/error.h"
#include "sdk/families/gguf_heads.h"

namespace tf::sdk::nemotron_h::gguf {
namespace {

constexpr std::string_view kDense = "nemotron_h";
constexpr std::string_view kMoe = "nemotron_h_moe";

// The metadata's keys that follow the architecture's name.
class Settings {
 public:
  explicit Settings(const Config& metadata)
      : metadata_(metadata), prefix_(metadata.text("general.architecture") + ".") {}

  std::string key(const char* name) const { return prefix_ + name; }
  const Config& metadata() const { return metadata_; }
  uint32_t size(const char* name) const { return metadata_.size(key(name)); }
  // 0 if it is absent.
  uint32_t count(const char* name) const {
    return metadata_.has(key(name)) ? metadata_.at(key(name)).as_integer(0, kMaxSize) : 0;
  }

  // Of a key that has one value, or one for each block.
  Config in_block(const char* name, uint32_t block) const {
    Config value = metadata_.at(key(name));
    if (!value.is_list()) return value;
    const std::vector<Config> items = value.items();
    if (block >= items.size()) value.refuse(TF_BAD_CHECKPOINT, fmt::format("it has no item for block {}", block));
    return items[block];
  }

  // Whether two blocks that use the key give it different values.
  bool varies(const char* name) const {
    const std::optional<Config> value = metadata_.find(key(name));
    if (!value || !value->is_list()) return false;
    std::set<uint32_t> seen;
    for (const Config& item : value->items()) seen.insert(item.as_integer(0, kMaxSize));
    seen.erase(0);
    return seen.size() > 1;
  }

 private:
  const Config& metadata_;
  std::string prefix_;
};

// Released files have metadata that is wrong or missing, so kinds and sizes come from the tensors where those tell.
class BlockBinder {
 public:
  BlockBinder(const Settings& settings, Binder& weights, uint32_t block, uint32_t hidden)
      : settings_(settings),
        weights_(weights),
        block_(block),
        prefix_(fmt::format("blk.{}.", block)),
        hidden_(hidden) {}

  Block bind() {
    const Vector norm = vector("attn_norm.weight", {hidden_});
    if (has("ffn_gate_inp") || has("ffn_up_exps")) return {norm, moe()};
    if (has("ffn_up") || has("ffn_down")) return {norm, mlp("")};
    if (has("attn_q") || has("attn_output")) return {norm, attention()};
    if (has("ssm_in") || has("ssm_out")) return {norm, mamba()};
    throw Error(TF_BAD_CHECKPOINT,
                fmt::format("block {} has no tensors of an MLP, of experts, of attention or of Mamba", block_));
  }

  // The MTP head keeps its attention and its MoE in one block.
  Mtp bind_mtp() {
    const auto norm = [&](const char* name) { return vector(name, {hidden_}); };
    return {.embedding_norm = norm("nextn.enorm.weight"),
            .hidden_norm = norm("nextn.hnorm.weight"),
            .projection = matrix("nextn.eh_proj", hidden_, uint64_t{2} * hidden_),
            .attention = {norm("attn_norm.weight"), attention()},
            .feed_forward = {norm("post_attention_norm.weight"), moe()},
            .final_norm = norm("nextn.shared_head_norm.weight")};
  }

 private:
  bool has(const std::string& module) const { return weights_.has(prefix_ + module + ".weight"); }
  uint32_t extent(const std::string& tensor, uint32_t axis) const { return weights_.extent(prefix_ + tensor, axis); }
  Matrix matrix(const std::string& module, uint64_t rows, uint64_t cols) {
    if (weights_.has(prefix_ + module + ".bias")) {
      throw Error(TF_UNSUPPORTED,
                  fmt::format("tensor {}{}.bias: projections with a bias are not supported", prefix_, module));
    }
    return weights_.matrix(prefix_ + module, rows, cols);
  }
  Vector vector(const char* name, std::initializer_list<uint64_t> shape) {
    return weights_.vector(prefix_ + name, shape);
  }

  Mamba mamba() {
    const uint64_t inner = extent("ssm_out.weight", 0);
    const uint64_t conv = extent("ssm_conv1d.weight", 1);
    Mamba block;
    block.heads = extent("ssm_dt.bias", 0);
    block.head_dim = inner / block.heads;
    // A norm of one row may be one that was stored flat.
    block.groups = extent("ssm_norm.weight", 1);
    if (block.groups == 1) block.groups = settings_.size("ssm.group_count");
    if (inner % block.heads != 0 || block.heads % block.groups != 0 || conv <= inner ||
        (conv - inner) % (uint64_t{2} * block.groups) != 0) {
      throw Error(
          TF_BAD_CHECKPOINT,
          fmt::format("the {} columns of {}ssm_out and the {} channels of ssm_conv1d cannot form {} heads in {} groups",
                      inner, prefix_, conv, block.heads, block.groups));
    }
    block.state_size = (conv - inner) / 2 / block.groups;
    block.conv_taps = extent("ssm_conv1d.weight", 0);
    block.in_proj = matrix("ssm_in", inner + conv + block.heads, hidden_);
    block.conv_weight = vector("ssm_conv1d.weight", {conv, block.conv_taps});
    if (weights_.has(prefix_ + "ssm_conv1d.bias")) block.conv_bias = vector("ssm_conv1d.bias", {conv});
    block.dt_bias = vector("ssm_dt.bias", {block.heads});
    block.a_log = vector("ssm_a", {block.heads, 1});
    block.a_log.stored_as_negated_exp = true;
    block.skip = vector("ssm_d", {block.heads, 1});
    block.gate_norm = vector("ssm_norm.weight", {block.groups, inner / block.groups});
    block.out_proj = matrix("ssm_out", hidden_, inner);
    return block;
  }

  // A converter may permute the values of each head of Q and K alike, which changes no score when nothing is rotated.
  Attention attention() {
    const AttentionHeads sizes = gguf_heads(settings_.metadata(), weights_, block_);
    Attention block{.heads = sizes.heads, .kv_heads = sizes.kv_heads, .head_dim = sizes.head_dim};
    const uint64_t width = uint64_t{block.heads} * block.head_dim;
    const uint64_t kv_width = uint64_t{block.kv_heads} * block.head_dim;
    block.q_proj = matrix("attn_q", width, hidden_);
    block.k_proj = matrix("attn_k", kv_width, hidden_);
    block.v_proj = matrix("attn_v", kv_width, hidden_);
    block.o_proj = matrix("attn_output", hidden_, width);
    return block;
  }

  Mlp mlp(const std::string& suffix) {
    const uint32_t width = extent("ffn_up" + suffix + ".weight", 1);
    return {matrix("ffn_up" + suffix, width, hidden_), std::nullopt, matrix("ffn_down" + suffix, hidden_, width)};
  }

  Moe moe() {
    const uint32_t experts = extent("ffn_gate_inp.weight", 1);
    const uint32_t width = extent("ffn_up_exps.weight", 1);
    Moe block = routing(experts);
    block.router = matrix("ffn_gate_inp", experts, hidden_);
    block.router_bias = vector("exp_probs_b.bias", {experts});
    const uint32_t outer = extent("ffn_up_exps.weight", 0);
    const bool has_ollamas_names = has("ffn_latent_in") || has("ffn_latent_out");
    if (has_ollamas_names || has("ffn_latent_down") || outer != hidden_) {
      block.latent_in = matrix(has_ollamas_names ? "ffn_latent_in" : "ffn_latent_down", outer, hidden_);
      block.latent_out = matrix(has_ollamas_names ? "ffn_latent_out" : "ffn_latent_up", hidden_, outer);
    }
    const std::vector<Matrix> ups = weights_.stacked(prefix_ + "ffn_up_exps", experts, width, outer);
    const std::vector<Matrix> downs = weights_.stacked(prefix_ + "ffn_down_exps", experts, outer, width);
    for (uint32_t expert = 0; expert < experts; ++expert) {
      block.experts.push_back({ups[expert], std::nullopt, downs[expert]});
    }
    if (settings_.count("expert_shared_count") > 0 || has("ffn_up_shexp")) block.shared = mlp("_shexp");
    return block;
  }

  Moe routing(uint32_t experts) const {
    const Config& metadata = settings_.metadata();
    Moe block;
    block.expert_groups = std::max(settings_.count("expert_group_count"), 1U);
    block.kept_groups = std::max(settings_.count("expert_group_used_count"), 1U);
    if (experts % block.expert_groups != 0 || block.kept_groups > block.expert_groups) {
      throw Error(
          TF_BAD_CHECKPOINT,
          fmt::format("GGUF metadata: the {} experts of {}ffn_gate_inp cannot form {} groups of which {} are used",
                      experts, prefix_, block.expert_groups, block.kept_groups));
    }
    const uint32_t choices = experts / block.expert_groups * block.kept_groups;
    block.top_k = settings_.in_block("expert_used_count", block_).as_integer(1, choices);
    block.normalize_weights = metadata.flag(settings_.key("expert_weights_norm"), false);
    block.routed_scale = static_cast<float>(metadata.positive(settings_.key("expert_weights_scale"), 1));
    return block;
  }

  const Settings& settings_;
  Binder& weights_;
  uint32_t block_;
  std::string prefix_;
  uint32_t hidden_;
};

bool has_mtp_head(const Binder& weights, uint32_t block) {
  return weights.has(fmt::format("blk.{}.nextn.eh_proj.weight", block));
}

// The MTP head's blocks follow them. block_count may count those or not, and may count some that the file leaves out.
uint32_t trunk_blocks(const Settings& settings, const Binder& weights) {
  const uint32_t counted = settings.size("block_count");
  const uint32_t declared = settings.count("nextn_predict_layers");
  uint32_t blocks = counted;
  for (; blocks > 1; --blocks) {
    const bool is_left_out =
        counted - blocks < declared && !weights.has(fmt::format("blk.{}.attn_norm.weight", blocks - 1));
    if (!is_left_out && !has_mtp_head(weights, blocks - 1)) break;
  }
  return blocks;
}

}  // namespace

std::optional<std::string> decline_unless(const Config& metadata, std::string_view model_type) {
  const std::string architecture = metadata.text("general.architecture");
  if (architecture != kDense && architecture != kMoe) {
    return fmt::format(R"(the GGUF architecture is "{}", not "{}" or "{}")", architecture, kDense, kMoe);
  }
  const Settings settings(metadata);
  const bool puzzle =
      architecture == kMoe && (settings.varies("expert_count") || settings.varies("feed_forward_length") ||
                               settings.varies("expert_feed_forward_length") || settings.varies("expert_used_count"));
  if (model_type == (puzzle ? "nemotron_h_puzzle" : "nemotron_h")) return std::nullopt;
  return puzzle ? "the GGUF's MoE layers differ in their experts"
                : "the GGUF has no MoE layers that differ in their experts";
}

Model describe(const Config& metadata, Binder& weights) {
  const Settings settings(metadata);
  const uint32_t hidden = weights.extent("token_embd.weight", 0);
  const uint32_t vocab = weights.extent("token_embd.weight", 1);
  const uint32_t blocks = trunk_blocks(settings, weights);
  if (has_mtp_head(weights, blocks) && !weights.has("blk.0.attn_norm.weight")) {
    throw Error(TF_BAD_CHECKPOINT, "the GGUF holds only an MTP head; give it to --drafter, beside its model");
  }

  Model model;
  model.max_context = settings.size("context_length");
  model.norm_epsilon = static_cast<float>(metadata.positive(settings.key("attention.layer_norm_rms_epsilon")));
  model.embeddings = weights.matrix("token_embd", vocab, hidden);
  for (uint32_t block = 0; block < blocks; ++block)
    model.blocks.push_back(BlockBinder(settings, weights, block, hidden).bind());
  model.head.norm = weights.vector("output_norm.weight", {hidden});
  model.head.projection = weights.has("output.weight") ? weights.matrix("output", vocab, hidden) : model.embeddings;
  if (blocks < settings.size("block_count") || has_mtp_head(weights, blocks))
    weights.skip_prefixes({fmt::format("blk.{}.", blocks)});
  return model;
}

Drafter describe_mtp(const Config& metadata, Binder& weights, const Model& model) {
  const Settings settings(metadata);
  const uint32_t block = trunk_blocks(settings, weights);
  if (!has_mtp_head(weights, block)) return {};
  if (block != model.blocks.size()) {
    throw Error(TF_BAD_CHECKPOINT,
                fmt::format("the MTP head follows {} blocks, but the model has {}: it was made for another model",
                            block, model.blocks.size()));
  }
  return BlockBinder(settings, weights, block, model.hidden()).bind_mtp();
}

}  // namespace tf::sdk::nemotron_h::gguf
