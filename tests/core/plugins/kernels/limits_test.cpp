#include <gmock/gmock.h>

#include "core/plugins/kernels/gate.h"
#include "core/util/abi_error.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

using Texts = std::vector<std::string>;
constexpr uint32_t kKiB = 1024;

tf_kernel_record fitting(const char* architecture, const char* name = "scan") {
  const auto compute_capability = static_cast<uint32_t>(std::stoul(architecture + 3));
  return {TF_KERNEL_RECORD_SIZE, compute_capability, architecture, name, name, 32, 128, 0, 256, 0, 0, 1};
}

// A plugin's table, and a driver that has loaded `loaded` in place of `records`.
std::vector<tf_kernel_record> records;
std::vector<tf_kernel_record> loaded;
constexpr tf_kernels kTable = [] {
  tf_kernels table{};
  table.size = TF_KERNELS_SIZE;
  table.record_at = [](uint64_t i) -> const tf_kernel_record* { return i < records.size() ? &records[i] : nullptr; };
  table.usage_at = [](uint64_t i, tf_kernel_usage* usage, tf_error* error) -> tf_status {
    if (i >= loaded.size()) return refuse(error, TF_UNSUPPORTED, "no image");
    *usage = {usage->size, loaded[i].registers, loaded[i].static_shared_bytes, loaded[i].threads};
    return TF_OK;
  };
  return table;
}();

Texts problems(std::vector<tf_kernel_record> given, const std::optional<SmLimits>& card = std::nullopt) {
  records = std::move(given);
  const LimitsReport report = run_limits_gate(&kTable, card);
  Texts all;
  for (const LimitsLine& line : report.kernels) all.insert(all.end(), line.problems.begin(), line.problems.end());
  EXPECT_EQ(report.problem_count(), all.size());
  return all;
}

// `record` fits, and has this one problem when `field` is 1 larger.
void expect_edge(tf_kernel_record record, uint32_t tf_kernel_record::*field, uint32_t most, const char* problem) {
  record.*field = most;
  EXPECT_EQ(problems({record}), Texts{});
  ++(record.*field);
  EXPECT_EQ(problems({record}), Texts{problem});
}

TEST(Limits, EachHoldsAtItsEdgeAndFailsJustPastIt) {
  using Record = tf_kernel_record;
  Record record = fitting("sm_90a");
  expect_edge(record, &Record::threads, 1024, "on sm_90: 1025 threads, over a block's 1024");
  expect_edge(record, &Record::registers, 255, "on sm_90: 256 registers, over a thread's 255");
  expect_edge(record, &Record::dynamic_shared_bytes, 48 * kKiB - 128,
              "on sm_90: 49153 shared bytes with no opt-in, over the default 49152");
  record.shared_opt_in = 1;
  expect_edge(record, &Record::dynamic_shared_bytes, 227 * kKiB - 128,
              "on sm_90: 232449 shared bytes, over a block's 232448");
  record.threads = 1024;
  expect_edge(record, &Record::registers, 64, "on sm_90: 73728 registers, over a block's 65536");
  record.launch_bound = 128;
  expect_edge(record, &Record::threads, 128, "on sm_90: 129 threads, over its launch bound of 128");
  expect_edge(fitting("sm_89"), &Record::cluster_blocks, 1, "on sm_89: a cluster of 2 blocks, where there are none");
  record.threads = 0;
  EXPECT_EQ(problems({record}), Texts{"on sm_90: no launch of it is declared"});
}

TEST(Limits, RegistersAreCountedInWholeRoundsOfFourWarps) {
  tf_kernel_record record = fitting("sm_90a");
  record.threads = 9 * 32;
  expect_edge(record, &tf_kernel_record::registers, 168, "on sm_90: 67584 registers, over a block's 65536");
}

TEST(Limits, CodeIsCheckedOnEverySmThatWouldLoadIt) {
  tf_kernel_record ampere = fitting("sm_80");
  ampere.shared_opt_in = 1;
  ampere.dynamic_shared_bytes = 100 * kKiB - 128;
  EXPECT_EQ(problems({ampere}), (Texts{"on sm_86: 102400 shared bytes, over a block's 101376",
                                       "on sm_89: 102400 shared bytes, over a block's 101376"}));
  EXPECT_EQ(problems({ampere, fitting("sm_86")}), Texts{});
}

TEST(Limits, AKernelMustBeBuiltForEverySmThatTheOthersServe) {
  EXPECT_EQ(problems({fitting("sm_90a"), fitting("sm_121"), fitting("sm_90a", "norm")}), Texts{"on sm_121: no record"});
}

TEST(Limits, BothControlsAreRedAndAMissedOneIsAProblem) {
  LimitsReport report = run_limits_gate(nullptr, std::nullopt);
  ASSERT_EQ(report.controls.size(), 2);
  EXPECT_EQ(report.controls[0].evidence, "160 threads, over its launch bound of 128");
  EXPECT_EQ(report.controls[1].evidence, "73728 registers, over a block's 65536");
  EXPECT_EQ(report.problem_count(), 0);
  report.controls[0].red = false;
  EXPECT_EQ(report.problem_count(), 1);
}

TEST(LiveLimits, TheBuildThatTheCardLoadsIsHeldToItsRecord) {
  const std::vector given = {fitting("sm_80"), fitting("sm_90a")};
  SmLimits hopper{90, 2048, 227 * kKiB, true};
  loaded = given;
  loaded[0].registers = 1;
  EXPECT_EQ(problems(given, hopper), Texts{});
  loaded[1].registers = 40;
  loaded[1].static_shared_bytes = 1152;
  loaded[1].threads = 128;
  EXPECT_EQ(problems(given, hopper), (Texts{"on the card: 32 registers recorded, 40 loaded",
                                            "on the card: 128 static shared bytes recorded, 1152 loaded",
                                            "on the card: 256 threads, over the 128 that the driver allows it"}));
  loaded.clear();
  hopper.sm_threads = 1536;
  EXPECT_EQ(problems(given, hopper),
            (Texts{"on the card: it does not load: no image", "threads an SM: 2048 in the table, 1536 by the driver"}));
}

TEST(LiveLimits, ACardOutsideTheTableBringsItsOwn) {
  tf_kernel_record record = fitting("sm_100");
  record.shared_opt_in = 1;
  record.dynamic_shared_bytes = 64 * kKiB;
  loaded = {record};
  EXPECT_EQ(problems({record}, SmLimits{100, 2048, 64 * kKiB, true}),
            Texts{"on sm_100: 65664 shared bytes, over a block's 65536"});
}

TEST(Records, ACardWithNoImageIsNamed) {
  records = {fitting("sm_120"), fitting("sm_86"), fitting("sm_90a"), fitting("sm_100a")};
  const std::vector<KernelRecord> read = read_records(&kTable);
  for (const uint32_t served : {0, 86, 89, 90, 100, 120, 121}) EXPECT_EQ(missing_image(read, served), std::nullopt);
  for (const uint32_t unserved : {75, 103, 110}) EXPECT_NE(missing_image(read, unserved), std::nullopt);
  EXPECT_EQ(missing_image(read, 80),
            "it has no kernel image for sm_80, only for sm_86, sm_90a, sm_100a, sm_120; rebuild it with "
            "-DTF_CUDA_ARCHITECTURES=80");
  EXPECT_EQ(missing_image(read_records(nullptr), 80), std::nullopt);
}

TEST(Records, AShortOneIsRefused) {
  records = {fitting("sm_80")};
  records[0].size = TF_SIZE_THROUGH(tf_kernel_record, registers);
  EXPECT_THROW(read_records(&kTable), InputError);
}

}  // namespace
}  // namespace tf::core
