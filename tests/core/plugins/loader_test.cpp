#include <gmock/gmock.h>

#include "abi/generate.h"
#include "core/checkpoint/checkpoint.h"
#include "core/plugins/private_copy.h"
#include "core/plugins/registry.h"
#include "core/util/files.h"
#include "core/util/sha256.h"
#include "tests/core/support/fixtures.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class LoaderTest : public ::testing::Test {
 protected:
  // The chosen plugin's name, or the error.
  std::string choose(const PluginRegistry& registry, const std::string& kind, const std::string& engine = "") {
    folder.write_tensors("model/model.safetensors", {"a"});
    folder.write("model/config.json", R"({"model_type": ")" + kind + "\"}");
    const Checkpoint checkpoint(folder / "model");
    std::string name;
    const std::string error =
        testing::input_error([&] { name = registry.choose(checkpoint.abi(), TF_GENERATE, engine)->info().name; });
    return name.empty() ? error : name;
  }

  testing::TempFolder folder;
  testing::CapturedLog log;
};

TEST_F(LoaderTest, APluginIsNamedAsItsFileAndIdentifiedByItsBytes) {
  const fs::path file = folder.copy_plugin("mine.so", "good");
  {
    const Plugin plugin(file);
    EXPECT_EQ(plugin.info().name, "mine");
    EXPECT_EQ(plugin.info().build_id, sha256_hex(read_file(file)));
    EXPECT_THAT(plugin.info().capabilities, ElementsAre("tf.generate/1", "tf.inspect/1"));
    EXPECT_EQ(plugin.capability("tf.unknown/1"), nullptr);
    EXPECT_EQ(log.text(), "");
  }
  EXPECT_EQ(log.text(), "mine: goodbye\n");
}

TEST_F(LoaderTest, AFieldPastATablesSizeIsNotTouched) {
  { const Plugin plugin(folder.copy_plugin("older.so", "other")); }
  EXPECT_THAT(log.text(), Not(HasSubstr("goodbye")));
}

TEST_F(LoaderTest, ABuildOutlivesItsFileBeingOverwritten) {
  const PluginRegistry first({folder.copy_plugin("p.so", "good")});
  const PluginRegistry second({folder.copy_plugin("p.so", "other")});
  EXPECT_EQ(choose(second, "other"), "p");
  EXPECT_THAT(choose(first, "other", "p"), HasSubstr("the model is no fake"));
}

TEST_F(LoaderTest, BadFilesAreNamedAndSkipped) {
  for (const std::string variant : {"good", "wrong_version", "short_table", "no_entry", "unresolved"}) {
    folder.copy_plugin(variant + ".so", variant);
  }
  folder.write("text.so", "hello");
  folder.write("notes.txt", "hello");
  folder.write("cut.so", read_file(folder / "good.so").substr(0, 5000));
  const PluginRegistry registry({folder.path()});
  ASSERT_EQ(registry.plugins().size(), 1U);
  EXPECT_EQ(registry.plugins()[0]->info().name, "good");
  for (const char* line :
       {"wrong_version.so: it has ABI version 99, and this host has 1", "short_table.so: its table is too short",
        "no_entry.so: it is no plugin",
        "unresolved.so: it cannot be loaded: undefined symbol: function_that_no_library_has",
        "text.so: it is not a shared library", "notes.txt: it is no plugin", "cut.so: the library is truncated"}) {
    EXPECT_THAT(log.text(), HasSubstr(line));
  }
}

TEST_F(LoaderTest, ALaterFolderWinsANameUnlessItsFileIsBad) {
  folder.copy_plugin("a/p.so", "good");
  folder.copy_plugin("b/p.so", "other");
  folder.copy_plugin("c/p.so", "wrong_version");
  const PluginRegistry registry({folder / "a", folder / "b", folder / "c"});
  ASSERT_EQ(registry.plugins().size(), 1U);
  EXPECT_EQ(registry.plugins()[0]->info().description, "another fake");
}

TEST_F(LoaderTest, ALaterFolderWinsACheckpointUnlessAnEngineIsNamed) {
  folder.copy_plugin("a/zebra.so", "other");
  folder.copy_plugin("b/ant.so", "good");
  const PluginRegistry registry({folder / "a", folder / "b"});
  EXPECT_EQ(choose(registry, "fake"), "ant");
  EXPECT_EQ(choose(registry, "other"), "zebra");
  EXPECT_EQ(choose(registry, "fake", "zebra"), "zebra");
  EXPECT_THAT(choose(registry, "other", "ant"), HasSubstr("plugin ant does not serve"));
  EXPECT_THAT(choose(registry, "fake", "bee"), HasSubstr("--engine bee is not among the loaded plugins: ant, zebra"));
  EXPECT_THAT(choose(registry, "real"),
              AllOf(HasSubstr("a model of architecture \"real\""), HasSubstr("the loaded ones are zebra, ant")));
}

TEST_F(LoaderTest, SaysWhenThereIsNothingToLoad) {
  EXPECT_THAT(testing::input_error([&] { const PluginRegistry registry({folder / "absent"}); }),
              HasSubstr("absent does not exist"));
  EXPECT_THAT(choose(PluginRegistry({folder.path()}), "fake"), HasSubstr("no plugin is loaded"));
}

TEST(PrivateCopyTest, HasAFreshNameAndLeavesNothing) {
  fs::path first;
  {
    const PrivateCopy copy("p", "bytes");
    first = copy.path();
    EXPECT_EQ(read_file(first), "bytes");
  }
  EXPECT_FALSE(fs::exists(first.parent_path()));
  EXPECT_NE(PrivateCopy("p", "bytes").path().filename(), first.filename());
}

}  // namespace
}  // namespace tf::core
