#include "host/bench/rates.h"

#include <gtest/gtest.h>

#include <vector>

namespace tf::bench {
namespace {

// Sent at time 0, with one token a chunk.
StreamResult evenly(double first, double step, int tokens) {
  StreamResult stream;
  stream.tokens = tokens;
  for (int i = 0; i < tokens; ++i) stream.chunks.push_back({first + step * i});
  return stream;
}

TEST(Rates, FollowTheirDefinitions) {
  // Live from 1 to 5, from 2 to 4 and from 3 to 11, so all together from 3 to 4.
  const Rates rates = measure(std::vector{evenly(1, 0.5, 9), evenly(2, 0.25, 9), evenly(3, 1, 9)});
  EXPECT_EQ(rates.per_stream, 2);
  EXPECT_EQ(rates.seconds, 10);
  EXPECT_EQ(rates.aggregate, 24.0 / 10);
  EXPECT_EQ(rates.steady, 2 + 4 + 1);
  EXPECT_EQ(rates.time_to_first_token, 2);
}

TEST(Rates, CountTokensByUsageNotByPieces) {
  StreamResult stream = evenly(1, 1, 5);
  stream.tokens = 21;
  EXPECT_EQ(measure(std::vector{stream}).per_stream, 5);
}

TEST(Rates, QueuedStreamsHaveNoSteadyRate) {
  const Rates rates = measure(std::vector{evenly(0, 1, 4), evenly(5, 1, 4)});
  EXPECT_EQ(rates.aggregate, 6.0 / 8);
  EXPECT_EQ(rates.steady, std::nullopt);
}

TEST(Rates, LeaveOutErrorsAndShortReplies) {
  StreamResult broken = evenly(0, 0.125, 100);
  broken.error = "gone";
  const Rates rates = measure(std::vector{broken, evenly(0, 0.125, 3), evenly(1, 1, 4)});
  EXPECT_EQ(rates.errors, 1);
  EXPECT_EQ(rates.short_replies, 1);
  EXPECT_EQ(rates.aggregate, 1);
  EXPECT_EQ(measure(std::vector{broken}).aggregate, std::nullopt);
}

TEST(Median, SkipsMissingFigures) {
  EXPECT_EQ(median({9, std::nullopt, 1, 2}), 2);
  EXPECT_EQ(median({9, 1, 2, 4}), 3);
  EXPECT_EQ(median({std::nullopt}), std::nullopt);
}

}  // namespace
}  // namespace tf::bench
