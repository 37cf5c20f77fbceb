#include "host/generation/reply/stop_strings.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace tf::host {
namespace {

TEST(StopStrings, HoldsBackOnlyWhatMightBeAStop) {
  StopStrings stops({"END"});
  EXPECT_EQ(stops.push("the E"), "the ");
  EXPECT_EQ(stops.push("N"), "");
  EXPECT_EQ(stops.push("TRY E"), "ENTRY ");
  EXPECT_EQ(stops.flush(), "E");
  EXPECT_FALSE(stops.stopped());
}

TEST(StopStrings, NothingPassesFromTheStopOn) {
  StopStrings stops({"\n\n"});
  EXPECT_EQ(stops.push("one\n"), "one");
  EXPECT_EQ(stops.push("\ntwo"), "");
  EXPECT_TRUE(stops.stopped());
  EXPECT_EQ(stops.push("three") + stops.flush(), "");
}

TEST(StopStrings, NeverCutsACharacterThatSharesLeadingBytesWithAStop) {
  StopStrings stops({"→!"});
  EXPECT_EQ(stops.push("a←"), "a←");
  EXPECT_EQ(stops.push("b→"), "b");
}

// The definition, for text seen all at once.
std::optional<std::string> cut_at_first_stop(const std::string& text, const std::vector<std::string>& stops) {
  for (size_t end = 1; end <= text.size(); ++end) {
    for (size_t begin = 0; begin < end; ++begin) {
      if (std::ranges::count(stops, text.substr(begin, end - begin)) > 0) return text.substr(0, begin);
    }
  }
  return std::nullopt;
}

TEST(StopStrings, AnyCutOfTheTextGivesTheDefinitionsResult) {
  std::mt19937 random(1);
  const auto word = [&](size_t length) {
    std::string text(length, 'a');
    for (char& letter : text) letter = "aab"[random() % 3];
    return text;
  };
  for (int trial = 0; trial < 3000; ++trial) {
    const std::vector<std::string> patterns = {word(3 + random() % 6), word(4 + random() % 4)};
    const std::string text = word(30);
    StopStrings stops(patterns);
    std::string shown;
    for (size_t at = 0, step = 0; at < text.size(); at += step) {
      step = 1 + random() % 5;
      shown += stops.push(text.substr(at, step));
    }
    shown += stops.flush();
    const auto expected = cut_at_first_stop(text, patterns);
    ASSERT_EQ(shown, expected.value_or(text)) << text << " with " << patterns[0] << ", " << patterns[1];
    ASSERT_EQ(stops.stopped(), expected.has_value());
  }
}

}  // namespace
}  // namespace tf::host
