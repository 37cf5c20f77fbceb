// Passes that hold many lanes' pieces and windows, and the logprobs that they give.
#include <cstring>
#include <numeric>

#include "tests/sdk/support/rig.h"

namespace tf::sdk::test {
namespace {

// One pass in which every stream reads up to `piece_rows` of its prompt, as far as the pass has room, or else keeps
// a window of `window_rows`. False once all have ended.
bool run_pass(Rig& rig, std::vector<Stream>& streams, const std::function<uint32_t()>& piece_rows,
              uint32_t window_rows) {
  std::vector<tf_piece> pieces;
  std::vector<Window> windows;
  uint32_t room = rig.config.pass_rows;
  for (uint32_t lane = 0; lane < streams.size(); ++lane) {
    Stream& stream = streams[lane];
    if (stream.read < stream.prompt.size()) {
      const auto rows = std::min<size_t>({piece_rows(), stream.prompt.size() - stream.read, room});
      if (rows > 0) pieces.push_back(piece_of(lane, std::span(stream.prompt).subspan(stream.read, rows)));
      stream.read += rows;
      room -= rows;
    } else if (stream.kept < stream.reply.size() && (windows.size() + 1) * window_rows <= kMaxRoundRows) {
      windows.push_back(rig.window(lane, stream, window_rows, window_rows));
    }
  }
  if (pieces.empty() && windows.empty()) return false;
  const std::vector<Logits> logits = run_round(rig.engine, windows, pieces);
  for (size_t i = 0; i < windows.size(); ++i)
    rig.keep(windows[i].lane, streams[windows[i].lane], window_rows, logits[i]);
  return true;
}

uint32_t widest_pass(const Subject& subject) { return subject.target->prefill_rows; }

// Room for all lanes, whose streams are short.
Subject crowded(Subject subject) {
  subject.prompt_tokens = 0;
  return subject;
}

bool same_bytes(std::span<const tf_row_logprobs> found, std::span<const tf_row_logprobs> plain) {
  return found.size() == plain.size() && std::memcmp(found.data(), plain.data(), plain.size_bytes()) == 0;
}

// The sum of a vocabulary's exponentials in fp32, a logarithm and two differences.
testing::AssertionResult is_softmax_of(const tf_row_logprobs& found, std::span<const float> logits, int32_t chosen) {
  double total = 0;
  for (const float logit : logits) total += std::exp(double{logit});
  Tokens order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int32_t id) { return logits[id]; });
  const auto is_near = [&](float value, int32_t id) {
    const double want = logits[id] - std::log(total);
    return std::fabs(value - want) <= 0x1p-24 * (static_cast<double>(logits.size()) + 8 * (1 + std::fabs(want)));
  };
  for (uint32_t rank = 0; rank < TF_MAX_ALTERNATIVES; ++rank) {
    if (found.tokens[rank] == order[rank] && is_near(found.values[rank], order[rank])) continue;
    return testing::AssertionFailure() << "alternative " << rank << " is " << found.tokens[rank] << " at "
                                       << found.values[rank];
  }
  return is_near(found.chosen, chosen) ? testing::AssertionSuccess() : testing::AssertionFailure() << found.chosen;
}

}  // namespace

TEST_P(TargetSuite, MixedPassesChangeNoBit) {
  for (const DrafterKind drafter : {DrafterKind::kNone, DrafterKind::kMtp, DrafterKind::kLiLiCorr}) {
    Rig rig(GetParam(), 9, 1, drafter, widest_pass(GetParam()));
    std::vector<Stream> streams;
    for (uint32_t lane = 0; lane < 9; ++lane) {
      streams.push_back(rig.new_stream(rig.random.between(1, GetParam().prompt_tokens), 6));
      rig.engine.open_lane(lane);
    }
    const auto any_rows = [&] { return rig.random.between(1, rig.random.between(1, GetParam().prompt_tokens)); };
    while (run_pass(rig, streams, any_rows, 2)) {
    }
    // The drafter has followed as it would have alone.
    for (uint32_t lane = 0; lane < 9; lane += 4) {
      if (drafter == DrafterKind::kNone) break;
      Rig alone(GetParam(), 1, 1, drafter, widest_pass(GetParam()));
      std::vector<Stream> own = {{streams[lane].prompt, streams[lane].reply, {}}};
      alone.engine.open_lane(0);
      while (run_pass(
          alone, own, [] { return UINT32_MAX; }, 1)) {
      }
      EXPECT_TRUE(same_stages(traced(rig.engine,
                                     [&] {
                                       propose(rig.engine, {{lane, 3, 2}});
                                     }),
                              traced(alone.engine,
                                     [&] {
                                       propose(alone.engine, {{0, 3, 2}});
                                     })))
          << name_of(drafter);
    }
    rig.engine.close_lane(0);
    for (const Stream& stream : streams) EXPECT_TRUE(same_bits(stream.logits, rig.run_plainly(stream), rig.vocab()));
  }
}

// The last windows find more rows to replay than one round has room for.
TEST_P(TargetSuite, AllLanesAtOnceChangeNoBit) {
  Rig rig(crowded(GetParam()), kMaxLanes, 1, DrafterKind::kLiLiCorr, widest_pass(GetParam()));
  std::vector<Stream> streams;
  for (uint32_t lane = 0; lane < kMaxLanes; ++lane) {
    streams.push_back(rig.new_stream(1 + lane % 19, 8));
    rig.engine.open_lane(lane);
  }
  while (run_pass(
      rig, streams, [] { return 7; }, 8)) {
  }
  for (Stream& stream : streams) stream.reply.insert(stream.reply.end(), {1, 2, 3, 4, 5});
  while (run_pass(rig, streams, {}, 1)) {
  }

  std::vector<Ask> asks;
  for (uint32_t lane = 0; lane < 40; ++lane) asks.push_back({lane, 3, 2});
  const std::vector<Tokens> drafts = propose(rig.engine, asks);
  for (const uint32_t lane : {0, 31, 39}) EXPECT_EQ(drafts[lane], propose(rig.engine, {asks[lane]})[0]);
  rig.engine.close_lane(0);
  for (uint32_t lane = 0; lane < kMaxLanes; lane += 5) {
    EXPECT_TRUE(same_bits(streams[lane].logits, rig.run_plainly(streams[lane]), rig.vocab())) << "lane " << lane;
  }
}

TEST_P(TargetSuite, APromptsLogprobsAreItsHeadsAndFeelNeitherCutsNorCompany) {
  Rig rig(GetParam(), 3, 1, DrafterKind::kNone, widest_pass(GetParam()));
  const Tokens tokens = rig.random.tokens(std::min(GetParam().prompt_tokens, 600U) + 1, rig.vocab());
  const size_t rows = tokens.size() - 1;
  const auto read = [&](uint32_t longest, uint32_t company) {
    std::vector<tf_row_logprobs> logprobs(rows);
    for (size_t first = 0; first < rows; first += longest) {
      for (const uint32_t lane : {0, 1}) {
        if (company > 0) rig.engine.open_lane(lane);
      }
      if (first == 0) rig.engine.open_lane(2);
      std::vector<tf_piece> pieces;
      for (uint32_t lane = 0; company > 0 && lane < 2; ++lane)
        pieces.push_back(piece_of(lane, {tokens.data(), company}));
      tf_piece& piece =
          pieces.emplace_back(piece_of(2, std::span(tokens).subspan(first, std::min<size_t>(longest, rows - first))));
      piece.logprobs = &logprobs[first];
      piece.next_token = tokens[first + piece.rows];
      run_round(rig.engine, {}, pieces);
      for (const uint32_t lane : {0, 1}) rig.engine.close_lane(lane);
    }
    rig.engine.close_lane(2);
    return logprobs;
  };
  const std::vector<tf_row_logprobs> plain = read(rig.config.pass_rows, 0);
  EXPECT_TRUE(same_bytes(read(37, std::min<uint32_t>(rows, (rig.config.pass_rows - 37) / 2)), plain));

  // The CPU's two arithmetics are one.
  if (GetParam().target->where != Where::kCpu) return;
  const Logits logits = rig.run_plainly({{}, Tokens(tokens.begin(), tokens.begin() + 100), {}});
  for (size_t row = 0; row < 100; ++row) {
    ASSERT_TRUE(is_softmax_of(plain[row], std::span(logits).subspan(row * rig.vocab(), rig.vocab()), tokens[row + 1]))
        << row;
  }
}

TEST_P(TargetSuite, AWindowsLogprobsAreOfItsLogitsBeforeSteering) {
  if (!GetParam().target->samples) GTEST_SKIP() << "the host has the logits";
  Rig rig(GetParam(), 1);
  const Tokens tokens = {4, 5, 6};
  const int32_t favoured = 9;
  const float penalty = 1;
  const float bias = 1000;
  const tf_steering steering{TF_STEERING_SIZE, 1, &favoured, &penalty, &bias, nullptr};
  const std::array<const tf_steering*, 3> rows = {nullptr, &steering, nullptr};
  const tf_sampling greedy{TF_SAMPLING_SIZE, 0, 0, 1, 0, 0};
  Tokens drawn(3);
  Logits logits(size_t{3} * rig.vocab());
  std::array<tf_row_logprobs, 3> logprobs{};
  const tf_window window{TF_WINDOW_SIZE, 0, 3, tokens.data(), &greedy, drawn.data(), logits.data(), rows.data(),
                         logprobs.data()};
  rig.engine.open_lane(0);
  rig.engine.submit(std::array{&window});
  rig.engine.collect();
  EXPECT_EQ(drawn[1], favoured);
  for (size_t row = 0; row < 3; ++row) {
    EXPECT_TRUE(is_softmax_of(logprobs[row], std::span(logits).subspan(row * rig.vocab(), rig.vocab()), drawn[row]));
  }
}

TEST_P(TargetSuite, WiderPassesTakeWhatThePlanSays) {
  const Rig rig(GetParam(), 1, 1, DrafterKind::kLiLiCorr, widest_pass(GetParam()));
  const Rig least(GetParam(), 1, 1, DrafterKind::kLiLiCorr);
  const Plan& plan = rig.engine.plan();
  EXPECT_EQ(rig.device->bytes_held() - least.device->bytes_held(),
            (rig.config.pass_rows - plan.piece_rows) * plan.workspace.row_bytes);
}

}  // namespace tf::sdk::test
