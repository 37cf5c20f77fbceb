#include <gmock/gmock.h>

#include <map>

#include "core/plugins/kernels/gate.h"

namespace tf::core {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

std::filesystem::path plugin_file() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../fakes/recorded.so";
}

std::map<std::string, std::vector<std::string>> problems_by_name(const LimitsReport& report) {
  std::map<std::string, std::vector<std::string>> problems;
  for (const LimitsLine& line : report.kernels) problems[line.name] = line.problems;
  return problems;
}

TEST(PluginRecords, JoinTheCompilersFiguresToTheWidestLaunch) {
  // Launch bound, static shared bytes, threads, dynamic shared bytes, opt-in.
  using Figures = std::map<std::string, std::array<uint32_t, 5>>;
  std::map<std::string, Figures> by_architecture;
  for (const KernelRecord& record : read_records(Plugin(plugin_file()))) {
    by_architecture[record.architecture][record.name] = {record.launch_bound, record.static_shared_bytes,
                                                         record.threads, record.dynamic_shared_bytes,
                                                         record.shared_opt_in};
  }
  // The SDK's own kernels are not linked into this plugin, so they must not be listed.
  const Figures expected = {{"staged<Wide, 4>", {256, 16, 64, 512, 0}},
                            {"staged<Wide, 100>", {256, 400, 256, 65536, 1}},
                            {"too_wide", {128, 0, 160, 0, 0}},
                            {"register_hungry", {0, 0, 1024, 0, 0}},
                            {"undeclared", {0, 0, 0, 0, 0}}};
  ASSERT_FALSE(by_architecture.empty());
  for (const auto& [architecture, figures] : by_architecture) EXPECT_EQ(figures, expected) << architecture;
}

TEST(PluginRecords, CompiledFlawsAreFoundWithNoGpu) {
  const LimitsReport report = run_limits_gate(Plugin(plugin_file()), Target{});
  if (report.notes.front().ends_with("runs these")) GTEST_SKIP() << report.notes.front();
  auto problems = problems_by_name(report);
  EXPECT_THAT(problems.at("staged<Wide, 100>"), ::testing::IsEmpty());
  EXPECT_THAT(problems.at("too_wide"), Contains(HasSubstr("over its launch bound of 128")));
  EXPECT_THAT(problems.at("register_hungry"), Contains(HasSubstr("registers, over a block's 65536")));
  EXPECT_THAT(problems.at("undeclared"), Contains(HasSubstr("no launch of it is declared")));
}

TEST(PluginRecords, TheDriverAgrees) {
  const Target target = choose_target("cuda", 1);
  if (!target.can_open()) GTEST_SKIP() << target.reason;
  for (const auto& [name, problems] : problems_by_name(run_limits_gate(Plugin(plugin_file()), target))) {
    if (name == "too_wide" || name == "register_hungry") {
      EXPECT_THAT(problems, Contains(HasSubstr("that the driver allows it"))) << name;
    } else if (name != "undeclared") {
      EXPECT_THAT(problems, ::testing::IsEmpty()) << name;
    }
  }
}

}  // namespace
}  // namespace tf::core
