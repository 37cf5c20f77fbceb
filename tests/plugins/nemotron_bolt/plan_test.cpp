// Bolt's configs and tensor names, through the C ABI, on a checkpoint that has headers only.
#include <gtest/gtest.h>

#include <map>
#include <string>

#include "abi/generate.h"
#include "abi/inspect.h"
#include "abi/plugin.h"
#include "tests/sdk/support/header_checkpoint.h"

namespace tf::sdk::test {
namespace {

class BoltPlan : public testing::Test {
 protected:
  BoltPlan() { add_tensors("", "backbone."); }

  void add_tensors(const std::string& root, const std::string& trunk) {
    const auto add = [&](const std::string& name, std::vector<uint64_t> shape) {
      files_.set(root + trunk + name, "BF16", std::move(shape));
    };
    const auto add_mlp = [&](const std::string& module, uint64_t outer, uint64_t inner) {
      add(module + "up_proj.weight", {inner, outer});
      add(module + "down_proj.weight", {outer, inner});
    };
    files_.set(root + "lm_head.weight", "U8", {50, 1, 34});
    add("embeddings.weight", {50, 32});
    add("norm_f.weight", {32});
    for (const std::string layer : {"0", "1", "2", "3"}) add("layers." + layer + ".norm.weight", {32});

    add("layers.0.mixer.in_proj.weight", {12 + 32 + 4, 32});
    add("layers.0.mixer.conv1d.weight", {32, 1, 4});
    add("layers.0.mixer.conv1d.bias", {32});
    for (const std::string name : {"A_log", "D", "dt_bias"}) add("layers.0.mixer." + name, {4});
    add("layers.0.mixer.norm.weight", {12});
    add("layers.0.mixer.out_proj.weight", {32, 12});

    add("layers.1.mixer.gate.weight", {3, 32});
    add("layers.1.mixer.gate.e_score_correction_bias", {3});
    for (const std::string expert : {"0", "1", "2"}) add_mlp("layers.1.mixer.experts." + expert + ".", 32, 7);
    add_mlp("layers.1.mixer.shared_experts.", 32, 9);

    add("layers.2.mixer.q_proj.weight", {24, 32});
    add("layers.2.mixer.k_proj.weight", {12, 32});
    add("layers.2.mixer.v_proj.weight", {12, 32});
    add("layers.2.mixer.o_proj.weight", {32, 24});

    add_mlp("layers.3.mixer.", 32, 11);
  }

  void write_config() {
    std::string text = R"({"model_type": ")" + model_type_ + "\"";
    for (const auto& [key, value] : settings_) text.append(", \"").append(key).append("\": ").append(value);
    text += "}";
    files_.documents["config.json"] = omni_ ? R"({"model_type": "nemotron_h_omni", "llm_config": )" + text + "}" : text;
  }

  tf_status serves(const char* id = TF_GENERATE) {
    write_config();
    return plugin_->serves(&files_.abi(), id, &error_);
  }

  tf_status plan() {
    write_config();
    const tf_target cpu{TF_TARGET_SIZE, 0, "cpu", 1};
    plan_.size = TF_GENERATE_PLAN_SIZE;
    files_.reported.clear();
    return generate_->plan(&files_.abi(), &cpu, &files_.report(), &plan_, &error_);
  }

  testing::AssertionResult failed(tf_status found, tf_status expected, const std::string& words) const {
    const std::string message = error_.message;
    return testing::AssertionResult(found == expected && message.find(words) != std::string::npos)
           << "status " << found << ": " << message;
  }

  testing::AssertionResult refuses_setting(const std::string& key, const std::string& value, tf_status status,
                                           const std::string& words) {
    const auto before = settings_;
    settings_[key] = value;
    const tf_status found = plan();
    settings_ = before;
    return failed(found, status, words) << " (" << key << " = " << value << ")";
  }

  const tf_plugin* plugin_ = tf_plugin_entry(nullptr);
  const tf_generate* generate_ = static_cast<const tf_generate*>(plugin_->capability(TF_GENERATE));
  HeaderCheckpoint files_;
  tf_generate_plan plan_{};
  tf_error error_{TF_ERROR_SIZE, {}};
  std::string model_type_ = "nemotron_h_puzzle";
  bool omni_ = false;
  std::map<std::string, std::string> settings_ = {{"vocab_size", "50"},
                                                  {"hidden_size", "32"},
                                                  {"max_position_embeddings", "1000"},
                                                  {"mamba_num_heads", "4"},
                                                  {"mamba_head_dim", "3"},
                                                  {"n_groups", "2"},
                                                  {"ssm_state_size", "5"},
                                                  {"num_attention_heads", "4"},
                                                  {"num_key_value_heads", "2"},
                                                  {"head_dim", "6"},
                                                  {"intermediate_size", "11"},
                                                  {"moe_shared_expert_intermediate_size", "9"},
                                                  {"time_step_limit", R"([0.0, {"__float__": "Infinity"}])"},
                                                  {"block_configs", R"([{"block_type": "mamba"},
                            {"block_type": "moe", "n_routed_experts": 3, "moe_intermediate_size": 7},
                            {"block_type": "attention"}, {"block_type": "mlp"}])"}};
};

TEST_F(BoltPlan, ReportsEveryTensorAndItsFacts) {
  ASSERT_EQ(plan(), TF_OK) << error_.message;
  EXPECT_EQ(files_.reported.size(), files_.abi().tensor_count);
  EXPECT_EQ(plan_.vocab_size, 50U);
  EXPECT_EQ(plan_.max_context, 1000U);
  EXPECT_EQ(plan_.token_bytes, 2U * 12 * 2);
  // The matrices are read in place. Vectors and conv taps are widened into the workspace.
  uint64_t stored = 0;
  for (uint64_t i = 0; i < files_.abi().tensor_count; ++i) {
    const tf_tensor& tensor = *files_.abi().tensor_at(&files_.abi(), i);
    stored += tensor.rank > 1 && !std::string_view(tensor.name).ends_with("conv1d.weight") ? tensor.bytes : 0;
  }
  EXPECT_EQ(plan_.weight_bytes, stored);
  EXPECT_EQ(files_.kernel_roles, (std::set<std::string>{"attention", "linear BF16", "linear Q8_0", "mamba scan"}));
  EXPECT_EQ(files_.properties.at(TF_PROPERTY_REASONING_CLOSE), "</think>");
  EXPECT_EQ(files_.properties.at(TF_PROPERTY_TOOL_DIALECT), "xml");
}

TEST_F(BoltPlan, FindsTheTextModelInsideOmniUnderEitherPrefix) {
  omni_ = true;
  files_.set("vision_model.blocks.0.weight", "BF16", {2});
  files_.set("language_model.mtp.layers.0.norm.weight", "BF16", {2});
  EXPECT_TRUE(failed(plan(), TF_BAD_CHECKPOINT, "language_model.backbone.embeddings.weight is missing"));
  for (const std::string trunk : {"backbone.", "model."}) {
    add_tensors("language_model.", trunk);
    ASSERT_EQ(plan(), TF_OK) << error_.message;
    EXPECT_EQ(files_.reported.at("language_model." + trunk + "layers.0.mixer.D"), "BF16");
    EXPECT_EQ(files_.reported.at("vision_model.blocks.0.weight"), "unused");
    EXPECT_EQ(files_.reported.at("language_model.mtp.layers.0.norm.weight"), "unused");
  }
}

TEST_F(BoltPlan, ReadsEachSpellingOfTheBlockList) {
  EXPECT_TRUE(refuses_setting("layers_block_type", R"(["mamba"])", TF_BAD_CHECKPOINT, "4 blocks"));
  EXPECT_TRUE(
      refuses_setting("hybrid_override_pattern", R"("ME-*")", TF_BAD_CHECKPOINT, "block_configs[2].block_type"));
  settings_.erase("block_configs");
  settings_["n_routed_experts"] = "3";
  settings_["moe_intermediate_size"] = "7";
  EXPECT_TRUE(failed(plan(), TF_BAD_CHECKPOINT, "no blocks"));
  EXPECT_TRUE(refuses_setting("hybrid_override_pattern", R"("MX")", TF_UNSUPPORTED, "hybrid_override_pattern"));
  EXPECT_TRUE(refuses_setting("layers_block_type", R"(["no_op"])", TF_UNSUPPORTED, "no_op"));
  settings_["hybrid_override_pattern"] = R"("ME*-")";
  EXPECT_EQ(plan(), TF_OK) << error_.message;
  settings_.erase("hybrid_override_pattern");
  settings_["layers_block_type"] = R"(["linear_attention", "moe", "full_attention", "mlp"])";
  EXPECT_EQ(plan(), TF_OK) << error_.message;
}

TEST_F(BoltPlan, RefusesUnsupportedSettingsByName) {
  const std::multimap<std::string, std::string> unsupported = {{"attention_bias", "true"},
                                                               {"mlp_bias", "true"},
                                                               {"mamba_proj_bias", "true"},
                                                               {"use_bias", "true"},
                                                               {"mlp_hidden_act", "\"gelu\""},
                                                               {"mamba_hidden_act", "\"relu\""},
                                                               {"sliding_window", "4096"},
                                                               {"time_step_limit", "[0, 100]"},
                                                               {"time_step_limit", "[0.001, 1e308]"},
                                                               {"time_step_limit", "[]"}};
  for (const auto& [key, value] : unsupported) EXPECT_TRUE(refuses_setting(key, value, TF_UNSUPPORTED, key));
}

TEST_F(BoltPlan, RefusesAbsurdSizes) {
  for (const char* key : {"vocab_size", "hidden_size", "mamba_num_heads", "mamba_head_dim", "n_groups",
                          "ssm_state_size", "conv_kernel", "num_attention_heads", "num_key_value_heads", "head_dim",
                          "intermediate_size", "moe_latent_size", "num_experts_per_tok", "n_group", "topk_group"}) {
    for (const char* value : {"0", "-4", "4294967300", "\"4\""})
      EXPECT_TRUE(refuses_setting(key, value, TF_BAD_CHECKPOINT, key));
    EXPECT_TRUE(refuses_setting(key, "16777216", TF_BAD_CHECKPOINT, ""));
  }
  EXPECT_TRUE(refuses_setting("n_groups", "3", TF_BAD_CHECKPOINT, "multiple of n_groups"));
  EXPECT_TRUE(refuses_setting("num_key_value_heads", "3", TF_BAD_CHECKPOINT, "multiple of num_key_value_heads"));
  EXPECT_TRUE(refuses_setting("n_group", "2", TF_BAD_CHECKPOINT, "block_configs[1].n_routed_experts is 3"));
  EXPECT_TRUE(refuses_setting("num_experts_per_tok", "4", TF_BAD_CHECKPOINT, "only 3 experts"));
}

TEST_F(BoltPlan, RefusesExpertsOfMixedFormats) {
  files_.set("backbone.layers.1.mixer.experts.2.up_proj.weight", "U8", {7, 1, 34});
  EXPECT_TRUE(failed(plan(), TF_UNSUPPORTED, "experts.2.up_proj is Q8_0"));
}

TEST_F(BoltPlan, ServesByKindAlone) {
  settings_["hidden_size"] = "0";
  EXPECT_EQ(serves(), TF_OK);
  EXPECT_EQ(serves(TF_INSPECT), TF_OK);
  EXPECT_EQ(serves("tf.vision/1"), TF_NOT_SERVED);
  model_type_ = "gemma4";
  EXPECT_TRUE(failed(serves(), TF_NOT_SERVED, "\"gemma4\""));
  omni_ = true;
  EXPECT_TRUE(failed(serves(), TF_NOT_SERVED, "\"gemma4\" inside \"nemotron_h_omni\""));
  files_.documents["config.json"] = "{";
  EXPECT_TRUE(failed(plugin_->serves(&files_.abi(), TF_GENERATE, &error_), TF_NOT_SERVED, "not valid JSON"));
  files_.documents.clear();
  EXPECT_TRUE(failed(plugin_->serves(&files_.abi(), TF_GENERATE, &error_), TF_NOT_SERVED, "no config.json"));
}

TEST_F(BoltPlan, NullAndShortArgumentsAreRefused) {
  const tf_target cpu{TF_TARGET_SIZE, 0, "cpu", 1};
  plan_.size = 8;
  EXPECT_TRUE(
      failed(generate_->plan(&files_.abi(), &cpu, &files_.report(), &plan_, &error_), TF_BAD_ARGUMENT, "size 8"));
  EXPECT_TRUE(failed(generate_->collect(nullptr, &error_), TF_BAD_ARGUMENT, "instance is null"));
  EXPECT_EQ(generate_->open_lane(nullptr, 0, nullptr), TF_BAD_ARGUMENT);
  EXPECT_EQ(plugin_->capability("tf.generate/2"), nullptr);
}

}  // namespace
}  // namespace tf::sdk::test
