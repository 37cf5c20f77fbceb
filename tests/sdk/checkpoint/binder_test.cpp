#include "sdk/checkpoint/binder.h"

#include "tests/sdk/support/errors.h"
#include "tests/sdk/support/header_checkpoint.h"

namespace tf::sdk::test {
namespace {

// Every module is [6, 512].
class BinderTest : public testing::Test {
 protected:
  BinderTest() {
    files_.set("plain.weight", "BF16", {6, 512});
    files_.set("q8.weight", "U8", {6, 16, 34});
    files_.set("iq2.weight", "U8", {6, 2, 66});
    files_.set("fp4.weight", "U8", {6, 256});
    files_.set("fp4.weight_scale", "F8_E4M3", {6, 32});
    files_.set("fp4.weight_scale_2", "F32", {});
  }

  Binder binder() { return {files_.abi(), Config::parse(config_, "config.json"), &files_.report()}; }
  Format bind(const std::string& module) { return binder().matrix(module, 6, 512).format; }
  void declare(const std::string& settings) {
    files_.documents["hf_quant_config.json"] = "{\"quantization\": " + settings + "}";
  }

  testing::AssertionResult refuses_module(const std::string& module, tf_status status,
                                          std::initializer_list<std::string_view> words) {
    return refuses([&] { bind(module); }, status, words);
  }

  HeaderCheckpoint files_;
  std::string config_ = "{}";
};

TEST_F(BinderTest, TakesEachFormatFromItsTensorsAndReportsThem) {
  files_.set("fp4.input_scale", "F32", {1});
  files_.set("tower.a", "BF16", {1});
  files_.set("stray", "BF16", {1});
  files_.set("gain", "F32", {3, 1, 4});
  EXPECT_EQ(bind("plain"), Format::kBF16);
  EXPECT_EQ(bind("q8"), Format::kQ8_0);
  EXPECT_EQ(bind("iq2"), Format::kIQ2_XXS);
  EXPECT_EQ(bind("fp4"), Format::kNVFP4);
  EXPECT_EQ(binder().vector("gain", {3, 1, 4}).size, 12U);
  binder().skip_prefixes({"tower."});
  const std::map<std::string, std::string> expected = {{"plain.weight", "BF16"},      {"q8.weight", "Q8_0"},
                                                       {"iq2.weight", "IQ2_XXS"},     {"fp4.weight", "NVFP4"},
                                                       {"fp4.weight_scale", "NVFP4"}, {"fp4.weight_scale_2", "NVFP4"},
                                                       {"fp4.input_scale", "unused"}, {"gain", "F32"},
                                                       {"tower.a", "unused"}};
  EXPECT_EQ(files_.reported, expected);
}

TEST_F(BinderTest, TakesFp8WithOneScale) {
  files_.set("fp8.weight", "F8_E4M3", {6, 512});
  EXPECT_TRUE(refuses_module("fp8", TF_BAD_CHECKPOINT, {"fp8.weight_scale is missing"}));
  for (const char* scale : {"fp8.weight_scale", "fp8.input_scale", "fp8.k_scale"}) files_.set(scale, "F32", {});
  for (const char* settings :
       {R"({"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"})",
        R"({"quant_algo": "MIXED_PRECISION", "quantized_layers": {"fp8": {"quant_algo": "FP8"}}})"}) {
    declare(settings);
    EXPECT_EQ(bind("fp8"), Format::kFP8);
  }
  const std::map<std::string, std::string> expected = {
      {"fp8.weight", "FP8"}, {"fp8.weight_scale", "FP8"}, {"fp8.input_scale", "unused"}, {"fp8.k_scale", "unused"}};
  EXPECT_EQ(files_.reported, expected);
  declare(R"({"quant_algo": "NVFP4"})");
  EXPECT_TRUE(refuses_module("fp8", TF_BAD_CHECKPOINT, {"fp8 is stored as FP8", "NVFP4"}));
}

TEST_F(BinderTest, TakesFp8WithAScaleForEachRowOrBlock) {
  files_.set("fp8.weight", "F8_E4M3", {6, 512});
  files_.set("fp8.weight_scale", "BF16", {6, 1});
  EXPECT_EQ(bind("fp8"), Format::kBlockFP8);
  EXPECT_EQ(binder().matrix("fp8", 6, 512).stored_bytes(), 6U * 512 + 6 * 2);
  files_.erase("fp8.weight_scale");
  files_.set("fp8.weight_scale_inv", "F32", {1, 4});
  EXPECT_EQ(binder().matrix("fp8", 6, 512).stored_bytes(), 6U * 512 + 4 * 4);
  files_.set("fp8.weight_scale_inv", "F32", {1, 8});
  EXPECT_TRUE(refuses_module("fp8", TF_UNSUPPORTED, {"fp8.weight_scale_inv", "[1, 8]", "[6, 1]", "[1, 4]"}));
  files_.set("fp8.weight_scale_inv", "U8", {1, 4});
  EXPECT_TRUE(refuses_module("fp8", TF_UNSUPPORTED, {"fp8.weight_scale_inv is U8"}));
}

TEST_F(BinderTest, RefusesSettingsUnderWhichTheTensorsMeanSomethingElse) {
  const auto refuses_settings = [&](const std::string& method, const std::string& more, std::string_view key) {
    config_ = R"({"quantization_config": {"quant_method": ")" + method + "\", " + more + "}}";
    return refuses_module("plain", TF_UNSUPPORTED, {key});
  };
  EXPECT_TRUE(refuses_settings("fp8", R"("weight_block_size": [96, 128])", "weight_block_size"));
  for (const auto& [more, key] : std::map<std::string, std::string>{
           {R"("format": "pack-quantized")", "format"},
           {R"("sparsity_config": {"format": "sparse-24-bitmask"})", "sparsity_config.format"},
           {R"("transform_config": {"config_groups": {}})", "transform_config"},
           {R"("config_groups": {"a": {"weights": {"type": "int"}}})", "a.weights.type"},
           {R"("config_groups": {"a": {"weights": {"strategy": "group"}}})", "a.weights.strategy"},
           {R"("config_groups": {"a": {"weights": {"block_structure": [128, 64]}}})", "block_structure"}}) {
    EXPECT_TRUE(refuses_settings("compressed-tensors", more, key));
  }
}

TEST_F(BinderTest, NamesAMissingTensor) {
  EXPECT_TRUE(refuses_module("absent", TF_BAD_CHECKPOINT, {"absent.weight is missing"}));
  files_.erase("fp4.weight_scale_2");
  EXPECT_TRUE(refuses_module("fp4", TF_BAD_CHECKPOINT, {"fp4.weight_scale_2 is missing"}));
}

TEST_F(BinderTest, GivesBothShapesOfAMisshapenTensor) {
  EXPECT_TRUE(
      refuses([&] { binder().matrix("plain", 512, 6); }, TF_BAD_CHECKPOINT, {"plain.weight", "[6, 512]", "[512, 6]"}));
  EXPECT_TRUE(
      refuses([&] { binder().matrix("iq2", 6, 768); }, TF_BAD_CHECKPOINT, {"iq2.weight", "[6, 2, 66]", "[6, 3, 66]"}));
  EXPECT_TRUE(refuses([&] { binder().matrix("q8", 6, 513); }, TF_BAD_CHECKPOINT, {"q8.weight", "[6, 513]"}));
  EXPECT_TRUE(refuses([&] { binder().matrix("plain", (1ULL << 32) + 6, 512); }, TF_BAD_CHECKPOINT, {"4294967302"}));
  EXPECT_TRUE(refuses([&] { binder().vector("plain.weight", {3072}); }, TF_BAD_CHECKPOINT, {"[6, 512]", "[3072]"}));
  files_.set("fp4.weight_scale_2", "F32", {1});
  EXPECT_EQ(bind("fp4"), Format::kNVFP4);
  files_.set("fp4.weight_scale_2", "F32", {6});
  EXPECT_TRUE(refuses_module("fp4", TF_BAD_CHECKPOINT, {"fp4.weight_scale_2", "[6]", "[1]"}));
  files_.set("fp4.weight_scale", "U8", {6, 32});
  EXPECT_TRUE(refuses_module("fp4", TF_BAD_CHECKPOINT, {"fp4.weight_scale", "U8", "F8_E4M3"}));
}

TEST_F(BinderTest, NamesAnUnknownFormat) {
  files_.set("fp8.weight", "F8_E5M2", {6, 512});
  files_.set("q4.weight", "U8", {6, 16, 18});
  EXPECT_TRUE(refuses_module("fp8", TF_UNSUPPORTED, {"fp8.weight", "F8_E5M2"}));
  EXPECT_TRUE(refuses_module("q4", TF_UNSUPPORTED, {"q4.weight", "[6, 16, 18]", "unknown format"}));
  EXPECT_TRUE(refuses([&] { binder().vector("q4.weight", {6, 16, 18}); }, TF_UNSUPPORTED, {"q4.weight is U8"}));
}

TEST_F(BinderTest, ChecksMixedPrecisionMetadata) {
  files_.set("odd.weight", "U8", {6, 16, 18});
  files_.set("raw.weight", "BF16", {6, 512});
  declare(
      R"({"quant_algo": "MIXED_PRECISION", "quantized_layers": {"language_model.model.fp4": {"quant_algo": "W4A16_NVFP4"},
              "q8": {"quant_algo": "IQ2_XXS"}, "raw": {"quant_algo": "Q8_0"}, "odd": {"quant_algo": "Q4_0"}}})");
  EXPECT_EQ(bind("fp4"), Format::kNVFP4);
  EXPECT_EQ(bind("plain"), Format::kBF16);
  EXPECT_TRUE(refuses_module("q8", TF_BAD_CHECKPOINT, {"q8 is stored as Q8_0", "hf_quant_config.json", "IQ2_XXS"}));
  EXPECT_TRUE(refuses_module("raw", TF_BAD_CHECKPOINT, {"raw is stored as BF16", "Q8_0"}));
  EXPECT_EQ(bind("iq2"), Format::kIQ2_XXS);
  EXPECT_TRUE(refuses_module("odd", TF_UNSUPPORTED, {"odd.quant_algo", "Q4_0"}));
}

TEST_F(BinderTest, ChecksUniformMetadata) {
  declare(R"({"quant_algo": "NVFP4", "exclude_modules": ["lm_head"]})");
  EXPECT_EQ(bind("fp4"), Format::kNVFP4);
  EXPECT_EQ(bind("plain"), Format::kBF16);
  EXPECT_TRUE(refuses_module("q8", TF_BAD_CHECKPOINT, {"q8 is stored as Q8_0", "NVFP4"}));
  declare(R"({"quant_algo": "NVFP4", "exclude_modules": ["q*"]})");
  EXPECT_EQ(bind("q8"), Format::kQ8_0);
  declare(R"({"quant_algo": "FP8_PB_WO"})");
  EXPECT_TRUE(refuses_module("plain", TF_UNSUPPORTED, {"quant_algo", "FP8_PB_WO"}));
}

TEST_F(BinderTest, FallsBackOnTheMetadataInTheConfig) {
  config_ =
      R"({"quantization_config": {"quant_method": "modelopt", "quantized_layers": {"q8": {"quant_algo": "NVFP4"}}}})";
  EXPECT_TRUE(refuses_module("q8", TF_BAD_CHECKPOINT, {"config.json declares it NVFP4"}));
  config_ = R"({"quantization_config": {"quant_method": "modelopt", "quant_algo": "MIXED_PRECISION"}})";
  EXPECT_EQ(bind("q8"), Format::kQ8_0);
  config_ = R"({"quantization_config": {"quant_method": "gptq"}})";
  EXPECT_TRUE(refuses_module("plain", TF_UNSUPPORTED, {"quant_method", "gptq"}));
}

}  // namespace
}  // namespace tf::sdk::test
