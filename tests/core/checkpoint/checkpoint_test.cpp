#include "core/checkpoint/checkpoint.h"

#include <gmock/gmock.h>

#include "core/checkpoint/generation_defaults.h"
#include "core/util/files.h"
#include "tests/core/support/fixtures.h"
#include "tests/tools/tensor_writer.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kIndex = "model.safetensors.index.json";

class CheckpointTest : public ::testing::Test {
 protected:
  void write_shards() {
    folder.write_tensors("one.safetensors", {"a", "bb"});
    folder.write_tensors("two.safetensors", {"ccc"});
    folder.write(kIndex,
                 R"({"weight_map": {"a": "one.safetensors", "bb": "one.safetensors", "ccc": "two.safetensors"}})");
  }
  std::string error() const {
    return testing::input_error([&] { const Checkpoint checkpoint(folder.path()); });
  }

  testing::TempFolder folder;
};

TEST_F(CheckpointTest, LendsTheTensorsOfAllShards) {
  write_shards();
  folder.write_tensors("not_in_the_index.safetensors", {"stray"});
  const Checkpoint checkpoint(folder.path());
  const tf_checkpoint& lent = checkpoint.abi();
  ASSERT_EQ(lent.tensor_count, 3U);
  EXPECT_EQ(lent.tensor_at(&lent, 3), nullptr);
  EXPECT_EQ(lent.find_tensor(&lent, "stray"), nullptr);
  for (uint64_t i = 0; i < lent.tensor_count; ++i) {
    const tf_tensor* tensor = lent.tensor_at(&lent, i);
    EXPECT_EQ(lent.find_tensor(&lent, tensor->name), tensor);
    EXPECT_STREQ(tensor->dtype, "U8");
    ASSERT_EQ(tensor->rank, 1U);
    EXPECT_EQ(std::string(static_cast<const char*>(tensor->data), tensor->shape[0]), tensor->name);
  }
}

TEST_F(CheckpointTest, TakesOneFileWithTheDocumentsBesideIt) {
  write_shards();
  folder.write("config.json", "{}");
  const Checkpoint checkpoint(folder / "two.safetensors");
  EXPECT_EQ(checkpoint.tensors().size(), 1U);
  EXPECT_EQ(checkpoint.name(), "two");
  EXPECT_EQ(checkpoint.document("config.json"), "{}");
}

TEST_F(CheckpointTest, ReadsAHuggingFaceCache) {
  const std::string repository = "models--owner--tiny";
  folder.write_tensors(repository + "/blobs/1f", {"a"});
  folder.write(repository + "/blobs/2e", "{}");
  folder.write(repository + "/refs/main", "abc\n");
  folder.write(repository + "/snapshots/older/config.json", "{}");
  const std::string snapshot = repository + "/snapshots/abc/";
  fs::create_symlink("../../blobs/1f", folder / (snapshot + "model.safetensors"));
  fs::create_symlink("../../blobs/2e", folder / (snapshot + "config.json"));
  for (const std::string& given : {repository, snapshot, snapshot + "model.safetensors"}) {
    const Checkpoint checkpoint(folder / given);
    EXPECT_EQ(checkpoint.name(), "owner/tiny") << given;
    EXPECT_NE(checkpoint.find("a"), nullptr) << given;
    EXPECT_EQ(checkpoint.document("config.json"), "{}") << given;
  }
  fs::remove(folder / (repository + "/blobs/1f"));
  EXPECT_THAT(testing::input_error([&] { const Checkpoint checkpoint(folder / repository); }),
              HasSubstr("broken link"));
}

TEST_F(CheckpointTest, IdFollowsTheFiles) {
  write_shards();
  const std::string id = Checkpoint(folder.path()).id();
  EXPECT_EQ(Checkpoint(folder / ".").id(), id);
  folder.write_tensors("two.safetensors", {"ccc", "more"});
  EXPECT_NE(Checkpoint(folder.path()).id(), id);
}

TEST_F(CheckpointTest, AShardCutAtAnyByteIsTruncated) {
  write_shards();
  const std::string whole = read_file(folder / "two.safetensors");
  for (size_t size = 0; size < whole.size(); ++size) {
    folder.write("two.safetensors", whole.substr(0, size));
    EXPECT_THAT(error(), HasSubstr("two.safetensors is truncated")) << size;
  }
}

TEST_F(CheckpointTest, NamesTheFaultInAHeader) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"t": {"dtype": "F32", "shape": [3], "data_offsets": [0, 8]}})", "t is F32 [3], which takes 12 bytes"},
      {R"({"t": {"dtype": "F4", "shape": [3], "data_offsets": [0, 1]}})", "t is F4 [3]"},
      {R"({"t": {"dtype": "U8", "shape": [4294967296, 4294967296], "data_offsets": [0, 0]}})", "overflows"},
      {R"({"t": {"dtype": "U8", "shape": [-1], "data_offsets": [0, 8]}})", "t has no valid shape"},
      {R"({"t": {"dtype": "U8", "shape": [8], "data_offsets": [8, 0]}})", "t has no valid data_offsets"},
      {R"({"t": {"dtype": "U8", "shape": [1], "data_offsets": [18446744073709551614, 18446744073709551615]}})",
       "truncated"},
      {R"({"t": {"shape": [8], "data_offsets": [0, 8]}})", "t has no dtype"},
      {R"({"t": 1})", "t has no dtype"},
      {R"({"t": )", "malformed JSON"},
      {R"([])", "not a JSON object"}};
  for (const auto& [header, cause] : cases) {
    folder.write("model.safetensors", testing::frame_header(header) + "12345678");
    EXPECT_THAT(error(), AllOf(HasSubstr("model.safetensors"), HasSubstr(cause))) << header;
  }
}

TEST_F(CheckpointTest, AllowsScalarsEmptyTensorsAndNewDtypes) {
  folder.write("model.safetensors", testing::frame_header(R"({"__metadata__": {"format": "pt"},
      "scalar": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]},
      "empty": {"dtype": "F32", "shape": [0, 5], "data_offsets": [4, 4]},
      "new": {"dtype": "F2", "shape": [16], "data_offsets": [4, 8]}})") +
                                        "12345678");
  EXPECT_EQ(Checkpoint(folder.path()).tensors().size(), 3U);
}

TEST_F(CheckpointTest, NamesTheFaultInAnIndex) {
  write_shards();
  const std::pair<const char*, const char*> cases[] = {
      {R"({"weight_map": {"a": "three.safetensors"}})", "the shard three.safetensors, which is missing"},
      {R"({"weight_map": {"a": "two.safetensors", "bb": "one.safetensors"}})", "tensor a is missing from"},
      {R"({"weight_map": {"a": "../one.safetensors"}})", "outside its folder"},
      {R"({"weight_map": {"a": 1}})", "no file name for tensor a"},
      {R"({})", "has no weight_map"},
      {"{\n,}", "index.json is malformed JSON: syntax error on line 2"}};
  for (const auto& [index, cause] : cases) {
    folder.write(kIndex, index);
    EXPECT_THAT(error(), HasSubstr(cause));
  }
}

TEST_F(CheckpointTest, SaysWhatWasGivenInsteadOfWeights) {
  EXPECT_THAT(testing::input_error([&] { const Checkpoint checkpoint(folder / "absent"); }),
              HasSubstr("absent does not exist"));
  EXPECT_THAT(error(), HasSubstr("has no .safetensors files"));
  const fs::path gguf = folder.write("model.gguf", "GGUF............");
  EXPECT_THAT(error(), HasSubstr("model.gguf is GGUF version"));
  EXPECT_THAT(testing::input_error([&] { const Checkpoint checkpoint(gguf); }),
              HasSubstr("model.gguf is GGUF version"));
  folder.write("model.safetensors", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n");
  EXPECT_THAT(error(), HasSubstr("model.safetensors is a Git LFS pointer"));
  folder.write("model.safetensors", "<html>Not found</html>");
  EXPECT_THAT(error(), HasSubstr("is not a safetensors file"));
}

TEST_F(CheckpointTest, RefusesATensorInTwoFilesWithNoIndex) {
  folder.write_tensors("one.safetensors", {"a"});
  folder.write_tensors("two.safetensors", {"a"});
  EXPECT_THAT(error(), HasSubstr("tensor a is in"));
}

TEST_F(CheckpointTest, DocumentsAreValidJsonWithNoByteOrderMark) {
  write_shards();
  folder.write("config.json",
               "\xEF\xBB\xBF"
               R"({"limit": [-Infinity, Infinity], "x": NaN, "s": "\"NaN\\", "y": NaN})");
  folder.write("notes.txt", "Infinity");
  const Checkpoint checkpoint(folder.path());
  const tf_checkpoint& lent = checkpoint.abi();
  const char* config = lent.document(&lent, "config.json");
  EXPECT_STREQ(config, R"({"limit": [-1e308, 1e308], "x": null, "s": "\"NaN\\", "y": null})");
  EXPECT_STREQ(lent.document(&lent, "notes.txt"), "Infinity");
  EXPECT_EQ(lent.document(&lent, "absent.json"), nullptr);
  EXPECT_EQ(lent.document(&lent, (folder / "notes.txt").c_str()), nullptr);
  folder.write("config.json", "{");
  EXPECT_EQ(lent.document(&lent, "config.json"), config);
  EXPECT_THAT(error(), HasSubstr("config.json is malformed JSON"));
}

TEST_F(CheckpointTest, GenerationDefaultsComeFromThreeFiles) {
  write_shards();
  const Checkpoint checkpoint(folder.path());
  EXPECT_EQ(read_generation_defaults(checkpoint).sampling.temperature, 1);

  folder.write("generation_config.json",
               R"({"temperature": 0.5, "top_p": null, "top_k": 20, "eos_token_id": [2, 11]})");
  folder.write("config.json", R"({"eos_token_id": 2, "llm_config": {"eos_token_id": 5}})");
  folder.write("tokenizer_config.json", R"({"eos_token": {"content": "</s>"}})");
  const GenerationDefaults defaults = read_generation_defaults(checkpoint);
  EXPECT_EQ(defaults.sampling.temperature, 0.5F);
  EXPECT_EQ(defaults.sampling.top_k, 20U);
  EXPECT_EQ(defaults.sampling.top_p, 1);
  EXPECT_THAT(defaults.eos_tokens, ElementsAre(2, 11, 5));
  EXPECT_EQ(defaults.eos_text, "</s>");

  folder.write("generation_config.json", R"({"do_sample": false, "temperature": 0.5})");
  EXPECT_EQ(read_generation_defaults(checkpoint).sampling.temperature, 0);
}

}  // namespace
}  // namespace tf::core
