#include "core/util/mapped_file.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "tests/core/support/fixtures.h"

extern "C" [[gnu::weak]] void __sanitizer_set_report_path(const char* path);

namespace tf::core {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

// `part` starts at a page's edge.
size_t cached_bytes(std::string_view part) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  std::vector<unsigned char> flags(part.size() / page);
  EXPECT_EQ(mincore(const_cast<char*>(part.data()), part.size(), flags.data()), 0);
  return page * std::ranges::count_if(flags, [](unsigned char flag) { return (flag & 1) != 0; });
}

bool is_all(std::string_view bytes, char wanted) { return bytes.find_first_not_of(wanted) == std::string_view::npos; }

TEST(MappedFile, OneThatIsCutShortReadsAsZerosAndSaysSo) {
  testing::TempFolder folder;
  const MappedFile file(folder.write("weights", std::string(kMiB, 'w')));
  EXPECT_FALSE(file.has_changed());
  std::filesystem::resize_file(file.path(), 0);
  EXPECT_TRUE(is_all(file.bytes(), '\0'));
  EXPECT_TRUE(file.has_changed());
  char byte = 0;
  EXPECT_FALSE(file.copy(file.bytes().substr(5, 1), &byte));
}

TEST(MappedFileDeathTest, AnotherBusErrorStillEndsTheProcess) {
  testing::TempFolder folder;
  const MappedFile file(folder.write("weights", "w"));
  const auto* other =
      static_cast<const volatile char*>(mmap(nullptr, kMiB, PROT_READ, MAP_PRIVATE, file.descriptor(), 0));
  const auto read_past_the_end = [&] {
    // A sanitizer must not file this crash among its findings.
    if (__sanitizer_set_report_path != nullptr) __sanitizer_set_report_path("stderr");
    std::exit(other[kMiB - 1]);
  };
  EXPECT_DEATH(read_past_the_end(), "");
}

class PageCache : public ::testing::Test {
 protected:
  void SetUp() override {
    fsync(file.descriptor());
    posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
    if (cached_bytes(file.bytes()) != 0) GTEST_SKIP() << "this file system keeps its files in memory";
  }

  testing::TempFolder folder;
  MappedFile file{folder.write("weights", std::string(64 * kMiB, 'w'))};
};

TEST_F(PageCache, SmallPartsInAnyOrderLeaveAsTheyGoAndTheRestStays) {
  constexpr size_t kPart = 100'000;
  constexpr size_t kScalar = 4;  // between two parts, and never released
  const std::string_view kept = file.bytes().substr(0, 4 * kMiB);
  const std::string_view moved = file.bytes().substr(kept.size());
  ASSERT_TRUE(is_all(file.bytes(), 'w'));
  std::vector<size_t> order(moved.size() / kPart + 1);
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 dice(1);
  std::shuffle(order.begin(), order.begin() + std::ssize(order) / 2, dice);
  for (const size_t index : order) {
    const std::string_view part = moved.substr(index * kPart, kPart - kScalar);
    std::string copy(part.size(), ' ');
    ASSERT_TRUE(MappedFile::holding(part.data())->copy(part, copy.data()));
    ASSERT_TRUE(is_all(copy, 'w'));
    file.release(part);
  }
  EXPECT_LE(cached_bytes(moved), 32 * kMiB);
  file.evict_released();
  EXPECT_EQ(cached_bytes(moved), 0U);
  EXPECT_EQ(cached_bytes(kept), kept.size());
  EXPECT_TRUE(is_all(moved, 'w'));
}

TEST_F(PageCache, PagesThatAnotherModelUsesStay) {
  const MappedFile in_place(file.path());
  ASSERT_TRUE(is_all(in_place.bytes(), 'w'));
  file.release(file.bytes());
  file.evict_released();
  EXPECT_EQ(cached_bytes(file.bytes()), file.bytes().size());
}

}  // namespace
}  // namespace tf::core
