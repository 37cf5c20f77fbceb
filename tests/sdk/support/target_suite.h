// What every target must do. A test program links tf_sdk_target_suite and names its subjects:
//
//     INSTANTIATE_TEST_SUITE_P(Cpu, TargetSuite, testing::Values(Subject{...}), testing::PrintToStringParamName());
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <ostream>
#include <string>

#include "sdk/targets/target.h"
#include "tests/sdk/support/random_model.h"
#include "tests/sdk/support/test_device.h"

namespace tf::sdk::test {

struct Subject {
  std::string name;
  const Target* target;
  // Null skips the tests: the machine has no such device.
  std::unique_ptr<TestDevice> (*open_device)(uint32_t threads);
  ModelShape shape;
  // The longest prompt; replies add kReplyTokens. It should pass every length at which a kernel changes its plan.
  uint32_t prompt_tokens = 150;

  static constexpr uint32_t kReplyTokens = 100;

  friend std::ostream& operator<<(std::ostream& out, const Subject& subject) { return out << subject.name; }
};

class TargetSuite : public testing::TestWithParam<Subject> {
 protected:
  void SetUp() override {
    if (!GetParam().open_device(1)) GTEST_SKIP() << "no device for " << GetParam().name;
  }
};

}  // namespace tf::sdk::test
