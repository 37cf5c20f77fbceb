#include "sdk/drafters/lilicorr/lilicorr.h"

#include <string>

#include "tests/sdk/support/errors.h"
#include "tests/sdk/support/header_checkpoint.h"
#include "tests/sdk/support/random_model.h"

namespace tf::sdk::test {
namespace {

// It fits awkward_shape(), and is read before any tensor.
constexpr const char* kConfig = R"({
  "architectures": ["LiLiCorrDraftModel"], "hidden_size": 37, "vocab_size": 101, "block_size": 8, "hidden_act": "silu",
  "rms_norm_eps": 1e-6, "num_target_layers": 0, "num_hidden_layers": 1, "num_attention_heads": 2,
  "num_key_value_heads": 1, "head_dim": 6, "rope_theta": 100, "intermediate_size": 20,
  "dflash_config": {"mask_token_id": 9, "target_layer_ids": [1, 4], "swa_window_size": 40, "causal": false,
    "conv_group_size": 1, "conv_kernel_size": 2, "lilicorr_num_layers": 1, "lilicorr_hidden_size": 12,
    "lilicorr_num_heads": 2, "lilicorr_factor_dim": 12, "lilicorr_candidate_topk": 4, "lilicorr_logit_scale": 8,
    "lilicorr_vector_eps": 1e-4, "lilicorr_mlp_ratio": 2}})";

testing::AssertionResult refused_with(std::string_view old_text, std::string_view new_text, tf_status status,
                                      std::string_view words) {
  RandomWeights random(1);
  const Model model = random_model(random, awkward_shape());
  HeaderCheckpoint checkpoint;
  std::string& config = checkpoint.documents["config.json"] = kConfig;
  config.replace(config.find(old_text), old_text.size(), new_text);
  return refuses([&] { describe_lilicorr(checkpoint.abi(), model, nullptr); }, status, {"the drafter", words});
}

TEST(LiLiCorr, NamesWhatDoesNotFitTheModel) {
  EXPECT_TRUE(refused_with("37", "64", TF_BAD_CHECKPOINT, "hidden_size is 64, but the model's is 37"));
  EXPECT_TRUE(refused_with("101", "102", TF_BAD_CHECKPOINT, "vocab_size is 102, but the model's is 101"));
  EXPECT_TRUE(refused_with("[1, 4]", "[1, 5]", TF_BAD_CHECKPOINT, "target_layer_ids"));
  EXPECT_TRUE(refused_with("layers\": 0", "layers\": 88", TF_BAD_CHECKPOINT, "the model has 5 blocks"));
  EXPECT_TRUE(refused_with("id\": 9", "id\": 101", TF_BAD_CHECKPOINT, "mask_token_id"));
}

TEST(LiLiCorr, NamesWhatItCannotRun) {
  EXPECT_TRUE(refused_with("LiLiCorr", "Eagle", TF_NOT_SERVED, "LiLiCorrDraftModel"));
  EXPECT_TRUE(refused_with("size\": 8", "size\": 16", TF_BAD_CHECKPOINT, "block_size"));
  EXPECT_TRUE(refused_with("false", "true", TF_UNSUPPORTED, "causal"));
  EXPECT_TRUE(refused_with("silu", "gelu", TF_UNSUPPORTED, "hidden_act"));
  EXPECT_TRUE(refused_with("", "", TF_BAD_CHECKPOINT, "tensor fc.weight is missing"));
}

}  // namespace
}  // namespace tf::sdk::test
