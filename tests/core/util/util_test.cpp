#include <gmock/gmock.h>
#include <sys/stat.h>

#include "core/util/bytes.h"
#include "core/util/files.h"
#include "core/util/sha256.h"
#include "tests/core/support/fixtures.h"

namespace tf::core {
namespace {

using ::testing::HasSubstr;

// From Python's hashlib. Padding spills into a second block at 56 bytes.
TEST(Sha256, MatchesKnownDigests) {
  EXPECT_EQ(sha256_hex(""), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  EXPECT_EQ(sha256_hex("1,2,3"), "8a6ae15122001229edb8866f56e342af12ae8187203c3e3b33931743e7c0c48d");
  EXPECT_EQ(sha256_hex(std::string(55, '\xE9')), "4360c08f65b8587805be341bb5578175f084778be8516ca7d454bb777c392817");
  EXPECT_EQ(sha256_hex(std::string(56, '\xE9')), "122c3722de62b26d87b9c9052858242407aa9bf046f765b4f068b91aac77810d");
  EXPECT_EQ(sha256_hex(std::string(64, '\xE9')), "c474a957abb73dee49898fdd83f1c6bbee90ea6044f30087a106653afd613297");
  EXPECT_EQ(sha256_hex(std::string(1000, '\xE9')), "806d004c8140cb97eaa531c35d41c7209641b75e93d04813e7d256c28ef946ca");
}

TEST(FormatBytes, PicksAUnit) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1536), "1.50 KiB");
  EXPECT_EQ(format_bytes(3 * kGiB), "3.00 GiB");
}

TEST(Files, ANamedPipeIsRefusedRatherThanWaitedFor) {
  const testing::TempFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(testing::input_error([&] { read_file(folder / "pipe"); }), HasSubstr("not a regular file"));
}

}  // namespace
}  // namespace tf::core
