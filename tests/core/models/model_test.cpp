#include <gmock/gmock.h>

#include <cstdlib>
#include <future>

#include "core/models/language/language_engine.h"
#include "core/util/bytes.h"
#include "tests/core/support/fake_model.h"
#include "tests/core/support/fixtures.h"

namespace tf::core {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

constexpr const char* kTokenizer = R"({
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "c": 2}, "merges": []},
    "added_tokens": [{"id": 3, "content": "</s>", "special": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}, "decoder": {"type": "ByteLevel"}})";

class ModelTest : public ::testing::Test {
 protected:
  ModelTest() {
    folder.write_tensors("tiny/model.safetensors", {"wide.0", "wide.1", "narrow.0", "vision.0", "stray"});
    folder.write("tiny/config.json", R"({"model_type": "fake", "eos_token_id": 2})");
    folder.write("tiny/tokenizer.json", kTokenizer);
    options.path = folder / "tiny";
    options.target = "cpu";
  }
  std::string load_error() const {
    return testing::input_error([&] { const LanguageEngine model(registry, options); });
  }

  testing::TempFolder folder;
  testing::CapturedLog log;
  PluginRegistry registry{{folder.copy_plugin("faker.so", "good")}};
  ModelOptions options;
};

class DrafterTest : public ModelTest {
 protected:
  DrafterTest() { setenv("HF_HUB_CACHE", (folder / "hub").c_str(), 1); }
  void write_drafter(const std::string& path, const std::string& words) {
    folder.write_tensors(path + "/model.safetensors", {"wide.0"});
    folder.write(path + "/config.json", R"({"is": ")" + words + R"("})");
  }
  std::string loaded_drafter() const {
    const LanguageEngine model(registry, options);
    return model.plan().drafter.value_or(DrafterPlan()).name;
  }
};

TEST_F(DrafterTest, TheCompanionBeatsTheCheckpointsOwnOnceItIsInTheHubCache) {
  folder.write("tiny/config.json", R"({"is": "fake drafts companion"})");
  EXPECT_EQ(loaded_drafter(), "the checkpoint's own");
  EXPECT_THAT(log.text(), HasSubstr("tf-host pull maker/helper"));
  write_drafter("hub/models--maker--helper/snapshots/abc", "drafts");
  EXPECT_EQ(loaded_drafter(), "maker/helper");
  EXPECT_THAT(plan_model(registry, options).report.formats,
              ElementsAre(FieldsAre("WIDE", 2, 12), FieldsAre("NARROW", 1, 8), FieldsAre("DRAFT", 1, 6)));
  options.drafts.enabled = false;
  EXPECT_EQ(loaded_drafter(), "");
}

TEST_F(DrafterTest, ADefaultOneThatFailsIsLoggedAndANamedOneIsAnError) {
  for (const auto& [words, reason] :
       {std::pair{"nothing", "it is no drafter"}, std::pair{"drafts huge", "does not fit"},
        std::pair{"drafts unloadable", "weights are bad"}}) {
    write_drafter("tiny-drafter", words);
    options.drafts = {};
    EXPECT_EQ(loaded_drafter(), "");
    EXPECT_THAT(log.text(), HasSubstr(reason));
    options.drafts = {true, DrafterChoice::kNamed, folder / "tiny-drafter"};
    EXPECT_THAT(load_error(), HasSubstr(reason));
  }
  options.drafts.name = "maker/absent";
  EXPECT_THAT(load_error(), HasSubstr("tf-host pull maker/absent"));
}

TEST_F(ModelTest, ThePlanHoldsThePluginsReport) {
  const ModelPlan plan = plan_model(registry, options);
  EXPECT_EQ(plan.name, "tiny");
  EXPECT_EQ(plan.family, "fakes");
  EXPECT_EQ(plan.tensor_count, 5U);
  EXPECT_THAT(plan.report.formats, ElementsAre(FieldsAre("WIDE", 2, 12), FieldsAre("NARROW", 1, 8)));
  EXPECT_THAT(plan.report.kernels, ElementsAre(FieldsAre("linear", "hash")));
  EXPECT_EQ(log.text(),
            "tiny will serve text only: it has no vision tower that can be used (no plugin offers tf.vision/1)\n"
            "ignoring 1 tensor that plugin faker does not know: stray\n");
  EXPECT_EQ(plan.fit.context, 8192U);
}

TEST_F(ModelTest, AutoEndsOnTheCpuForAPluginWithoutCudaButCudaIsRefused) {
  options.target = "auto";
  const Target target = plan_model(registry, options).target;
  EXPECT_EQ(target.name, "cpu");
  EXPECT_NE(target.reason, "");
  options.target = "cuda";
  EXPECT_THAT(load_error(), HasSubstr("it has no CUDA target"));
}

TEST_F(ModelTest, ServesTheReplyThatThePluginDefines) {
  folder.write("tiny/tokenizer_config.json", R"({"eos_token": "</s>", "chat_template": "{{ messages[0].content }}"})");
  std::promise<Finish> finish;
  LanguageEngine model(registry, options);
  EXPECT_THAT(log.text(), HasSubstr("loading weights: 100%"));
  EXPECT_THAT(model.model().eos_tokens(), ElementsAre(2, 3));
  EXPECT_TRUE(model.model().has_chat_template());

  LaneRequest request;
  request.prompt = {0, 1, 0};
  request.max_tokens = 9;
  request.ignore_eos = true;
  request.on_finish = [&](const Finish& result) { finish.set_value(result); };
  model.submit({request});
  EXPECT_EQ(finish.get_future().get().tokens, testing::fake_reply(request.prompt, request.sampling, 9));
  EXPECT_EQ(model.status().counters.at("rounds"), 9);
}

TEST_F(ModelTest, BadRequestsAreRefused) {
  options.capacity.context = 8;
  LanguageEngine model(registry, options);
  const auto refusal = [&](std::vector<int32_t> prompt, std::optional<uint32_t> max_tokens, Sampling sampling = {}) {
    LaneRequest request;
    request.prompt = std::move(prompt);
    request.max_tokens = max_tokens;
    request.sampling = sampling;
    try {
      model.model().check(request);
    } catch (const InputError& error) {
      return error.code() + ": " + error.what();
    }
    return std::string("accepted");
  };
  EXPECT_EQ(refusal({}, 1), ": the prompt is empty");
  EXPECT_THAT(refusal({0, 32}, 1), HasSubstr("token id 32 at position 1"));
  EXPECT_THAT(refusal({-1}, 1), HasSubstr("token id -1"));
  EXPECT_THAT(refusal({0}, 0), HasSubstr("max_tokens"));
  EXPECT_THAT(refusal({0}, 1, {.temperature = -1}), HasSubstr("temperature is -1"));
  EXPECT_THAT(refusal({0}, 1, {.top_p = 2}), HasSubstr("top_p is 2"));
  EXPECT_THAT(refusal(std::vector<int32_t>(8), std::nullopt),
              HasSubstr("context_length_exceeded: the prompt has 8 tokens"));
  EXPECT_EQ(
      refusal({0, 0}, 7),
      "context_length_exceeded: the prompt's 2 tokens and max_tokens of 7 make 9, more than the context of 8 tokens");
  EXPECT_THAT(refusal({0, 0}, UINT32_MAX), HasSubstr("context_length_exceeded"));
  EXPECT_EQ(refusal({0, 0}, 6), "accepted");
}

TEST_F(ModelTest, ABrokenTemplateLeavesCompletionsUnlessItWasAskedFor) {
  const std::filesystem::path broken = folder.write("tiny/chat_template.jinja", "{% if %}");
  {
    const LanguageEngine model(registry, options);
    EXPECT_FALSE(model.model().has_chat_template());
    EXPECT_THAT(testing::input_error([&] { model.model().chat_template(); }), HasSubstr("chat_template.jinja"));
    EXPECT_THAT(log.text(), HasSubstr("tiny serves completions but not chat"));
  }
  options.chat_template = broken;
  EXPECT_THAT(load_error(), HasSubstr("--chat-template"));
  options.chat_template = folder.write("mine.jinja", "{{ messages }}");
  EXPECT_TRUE(LanguageEngine(registry, options).model().has_chat_template());
}

TEST_F(ModelTest, DefaultsAreReducedAndLoggedButWishesRefused) {
  options.memory_bytes = kMiB + kMiB / 5;
  EXPECT_LT(LanguageEngine(registry, options).model().context(), 8192U);
  EXPECT_THAT(log.text(), HasSubstr("reduced --parallel from 16 to 1 and --context from 8192"));
  options.capacity.context = 8192;
  EXPECT_THAT(load_error(), HasSubstr("--context 8192 does not fit"));
}

TEST_F(ModelTest, EachFaultInLoadingIsNamed) {
  folder.write("tiny/config.json", R"({"model_type": "fake", "greedy": true})");
  EXPECT_THAT(load_error(), HasSubstr("cannot allocate 1048576.00 GiB for weights"));
  folder.write("tiny/tokenizer.json", "{");
  EXPECT_THAT(load_error(), HasSubstr("tokenizer.json"));
  std::filesystem::remove(folder / "tiny/tokenizer.json");
  EXPECT_THAT(load_error(), HasSubstr("has no tokenizer.json"));
  folder.write("tiny/config.json", R"({"model_type": "fake", "no_piece_limit": true})");
  EXPECT_THAT(load_error(), HasSubstr("plans a max_piece_rows of 0"));
  folder.write_tensors("tiny/model.safetensors", {"narrow.0"});
  EXPECT_THAT(load_error(), HasSubstr("tensor wide.0 is missing"));
}

}  // namespace
}  // namespace tf::core
