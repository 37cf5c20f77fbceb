// A row's bits depend only on its own lane's tokens and its position. Each test runs streams in some other way than
// plainly and alone, and wants the very same logits.
#include "tests/sdk/support/target_suite.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "tests/sdk/support/rig.h"

namespace tf::sdk::test {

TEST_P(TargetSuite, LogitsDependOnTheFirstToken) {
  Rig rig(GetParam(), 1);
  Stream stream = rig.new_stream(70, 1);
  const Logits before = rig.run_plainly(stream);
  stream.prompt[0] = (stream.prompt[0] + 1) % static_cast<int32_t>(rig.vocab());
  EXPECT_NE(rig.run_plainly(stream), before);
}

TEST_P(TargetSuite, ATokensOwnRowAsAnEmbeddingChangesNoBit) {
  Rig rig(GetParam(), 1);
  const Matrix& table = rig.engine.model().embeddings;
  ASSERT_EQ(table.format, Format::kBF16);
  Stream stream = rig.new_stream(GetParam().prompt_tokens, 1);
  const Logits plain = rig.run_plainly(stream);

  std::vector<uint16_t> values(stream.prompt.size() * table.cols);
  std::vector<const uint16_t*> embeddings(stream.prompt.size());
  for (size_t row = 0; row < stream.prompt.size(); ++row) {
    if (row % 300 == 7 || row % 300 == 8 || row % 300 == 10) continue;
    const size_t bytes = table.cols * sizeof(uint16_t);
    embeddings[row] = &values[row * table.cols];
    std::memcpy(&values[row * table.cols], table.data + std::exchange(stream.prompt[row], 0) * bytes, bytes);
  }
  for (const uint32_t longest : {9U, rig.engine.plan().piece_rows}) {
    rig.engine.open_lane(0);
    for (uint32_t first = 0; first < stream.prompt.size(); first += longest) {
      const uint32_t rows = std::min<size_t>(longest, stream.prompt.size() - first);
      tf_piece piece = piece_of(0, {&stream.prompt[first], rows});
      piece.embeddings = &embeddings[first];
      rig.engine.prompt(piece);
    }
    EXPECT_TRUE(same_bits(run_round(rig.engine, {{0, stream.reply}})[0], plain, rig.vocab())) << longest;
    rig.engine.close_lane(0);
  }
}

TEST_P(TargetSuite, PieceCutsChangeNoBit) {
  Rig rig(GetParam(), 1);
  const Stream stream = rig.new_stream(GetParam().prompt_tokens, 3);
  const Logits plain = rig.run_plainly(stream);
  const uint32_t most = rig.engine.plan().piece_rows;
  for (const uint32_t longest : {1U, 5U, std::min(70U, most), most}) {
    const auto cut = [&] { return rig.random.between(1, longest); };
    EXPECT_TRUE(same_bits(rig.run(stream, cut, Rig::single_rows), plain, rig.vocab())) << "pieces up to " << longest;
  }
}

TEST_P(TargetSuite, WindowsAndRollbackChangeNoBit) {
  Rig rig(GetParam(), 1);
  for (const uint32_t prompt_tokens : {0U, GetParam().prompt_tokens}) {
    const Stream stream = rig.new_stream(prompt_tokens);
    const Logits plain = rig.run_plainly(stream);
    const auto widest = [] { return std::pair(kMaxWindowRows, kMaxWindowRows); };
    EXPECT_TRUE(same_bits(rig.run(stream, rig.whole_pieces(), widest), plain, rig.vocab()));
    for (const uint32_t most : {3U, 8U, kMaxWindowRows}) {
      const auto any = [&] {
        const uint32_t rows = rig.random.between(1, most);
        return std::pair(rig.random.between(1, rows), rows);
      };
      EXPECT_TRUE(same_bits(rig.run(stream, rig.whole_pieces(), any), plain, rig.vocab())) << "windows up to " << most;
    }
  }
}

// Lanes join, sit rounds out and finish at their own pace, so that their pages interleave and are used again.
TEST_P(TargetSuite, OtherLanesChangeNoBit) {
  Rig rig(GetParam(), kBusyLanes);
  std::vector<Stream> streams;
  for (uint32_t lane = 0; lane < kBusyLanes; ++lane) {
    streams.push_back(rig.new_stream(rig.random.between(0, GetParam().prompt_tokens), rig.random.between(20, 40)));
    rig.engine.open_lane(lane);
  }
  const auto unfinished = [](const Stream& stream) { return stream.kept < stream.reply.size(); };
  while (std::ranges::any_of(streams, unfinished)) {
    std::vector<Window> windows;
    std::vector<uint32_t> right;
    for (uint32_t turn = 0, first = rig.random.between(0, kBusyLanes - 1); turn < kBusyLanes; ++turn) {
      const uint32_t lane = (first + turn) % kBusyLanes;
      Stream& stream = streams[lane];
      if (!unfinished(stream) || rig.random.between(0, 7) == 0) continue;
      if (stream.read < stream.prompt.size()) {
        rig.read(lane, stream, rig.random.between(1, rig.engine.plan().piece_rows));
        continue;
      }
      const uint32_t rows = rig.random.between(1, kMaxDraftDepth + 1);
      right.push_back(std::min<size_t>(rig.random.between(1, rows), stream.reply.size() - stream.kept));
      windows.push_back(rig.window(lane, stream, right.back(), rows));
    }
    if (windows.empty()) continue;
    const std::vector<Logits> logits = run_round(rig.engine, windows);
    for (size_t i = 0; i < windows.size(); ++i) {
      const uint32_t lane = windows[i].lane;
      rig.keep(lane, streams[lane], right[i], logits[i]);
      if (!unfinished(streams[lane])) rig.engine.close_lane(lane);
    }
  }
  for (const Stream& stream : streams) EXPECT_TRUE(same_bits(stream.logits, rig.run_plainly(stream), rig.vocab()));
}

TEST_P(TargetSuite, FullRoundsChangeNoBit) {
  for (const uint32_t rows : {kMaxDraftDepth + 1, kMaxWindowRows}) {
    const uint32_t lanes = kMaxRoundRows / rows;
    Rig rig(GetParam(), lanes);
    std::vector<Stream> streams;
    for (uint32_t lane = 0; lane < lanes; ++lane) {
      streams.push_back(rig.new_stream(lane + 1, 2 * rows));
      rig.engine.open_lane(lane);
      rig.read(lane, streams[lane], lane + 1);
    }
    for (int round = 0; round < 2; ++round) {
      std::vector<Window> windows;
      for (uint32_t lane = 0; lane < lanes; ++lane) windows.push_back(rig.window(lane, streams[lane], rows, rows));
      const std::vector<Logits> logits = run_round(rig.engine, windows);
      for (uint32_t lane = 0; lane < lanes; ++lane) rig.keep(lane, streams[lane], rows, logits[lane]);
    }
    rig.engine.close_lane(0);
    for (const Stream& stream : streams) EXPECT_TRUE(same_bits(stream.logits, rig.run_plainly(stream), rig.vocab()));
  }
}

TEST_P(TargetSuite, ANanReachesItsOwnLanesLogitsAndNoOthers) {
  RandomWeights random(2);
  const ModelShape& shape = GetParam().shape;
  Model model = random_model(random, shape);
  std::vector<float> table = random.floats(size_t{shape.vocab} * shape.hidden);
  table[0] = std::nanf("");
  model.embeddings = {"table", Format::kF32, shape.vocab, shape.hidden,
                      reinterpret_cast<const std::byte*>(table.data())};
  const auto device = GetParam().open_device(1);
  Engine engine(model, *GetParam().target, device->abi(), generate_config(2, 64, 128));
  const auto finite = [](float logit) { return std::isfinite(logit); };

  engine.open_lane(0);
  engine.open_lane(1);
  read_piece(engine, 0, Tokens{0, 5, 6, 7, 8});
  const std::vector<Logits> logits = run_round(engine, {{0, {9}}, {1, {9}}});
  EXPECT_TRUE(std::ranges::none_of(logits[0], finite));
  EXPECT_TRUE(std::ranges::all_of(logits[1], finite));

  engine.close_lane(0);
  engine.open_lane(0);
  EXPECT_EQ(run_round(engine, {{0, {9}}})[0], logits[1]);
}

TEST_P(TargetSuite, ThreadsChangeNoBit) {
  Rig alone(GetParam(), 1);
  const Stream stream = alone.new_stream(GetParam().prompt_tokens, 40);
  const Logits plain = alone.run_plainly(stream);
  for (const uint32_t threads : {2U, 5U}) {
    Rig rig(GetParam(), 1, threads);
    const auto drafted = [] { return std::pair(9U, 20U); };
    EXPECT_TRUE(same_bits(rig.run(stream, rig.whole_pieces(), drafted), plain, rig.vocab())) << threads << " threads";
  }
}

TEST_P(TargetSuite, TracingReportsEveryBlockAndChangesNoBit) {
  Rig rig(GetParam(), 1);
  const ModelShape& shape = GetParam().shape;
  const Stream stream = rig.new_stream(9, 2);
  const Logits plain = rig.run_plainly(stream);

  std::map<std::string, uint32_t> rows_seen;
  rig.engine.trace([&](const std::string& name, const char* dtype, const void*, uint32_t rows, uint32_t cols) {
    rows_seen[name] += rows;
    EXPECT_STREQ(dtype, name.ends_with(".experts") ? "I32" : "F32");
    EXPECT_EQ(cols, name.ends_with(".experts") ? shape.top_k : shape.hidden);
  });
  EXPECT_TRUE(same_bits(rig.run_plainly(stream), plain, rig.vocab()));
  rig.engine.trace({});
  rig.run_plainly(stream);

  std::map<std::string, uint32_t> expected;
  for (size_t block = 0; block < shape.blocks.size(); ++block) {
    expected["block." + std::to_string(block) + ".output"] = 11;
    if (shape.blocks[block] == 'E' || shape.blocks[block] == 'X')
      expected["block." + std::to_string(block) + ".experts"] = 11;
  }
  EXPECT_EQ(rows_seen, expected);
}

TEST_P(TargetSuite, CountsTheDistinctExpertsOfRoundsOnly) {
  Rig rig(GetParam(), 1);
  Stream stream = rig.new_stream(9, 3);
  rig.engine.open_lane(0);
  rig.read(0, stream, 9);
  size_t distinct = 0;
  rig.engine.trace([&](const std::string& name, const char*, const void* values, uint32_t rows, uint32_t cols) {
    const auto* experts = static_cast<const int32_t*>(values);
    if (name.ends_with(".experts")) distinct += std::set(experts, experts + size_t{rows} * cols).size();
  });
  run_round(rig.engine, {{0, stream.reply}});
  const Counters counters = rig.engine.counters();
  EXPECT_EQ(counters.contains("experts.distinct") ? counters.at("experts.distinct") : 0, static_cast<double>(distinct));
}

TEST_P(TargetSuite, TakesExactlyWhatItPlanned) {
  for (const DrafterKind drafter : kAllDrafterKinds) {
    const Rig rig(GetParam(), 3, 1, drafter);
    const Plan& plan = rig.engine.plan();
    // The CPU reads weights where the checkpoint maps them.
    const uint64_t weights = GetParam().target->where == Where::kCuda ? plan.weight_bytes : 0;
    EXPECT_EQ(rig.device->bytes_held(), weights + plan.workspace.bytes + rig.config.lanes * plan.lane_bytes +
                                            rig.config.pool_tokens * plan.token_bytes);
  }
}

}  // namespace tf::sdk::test
