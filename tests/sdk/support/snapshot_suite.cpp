// A snapshot holds all of a lane's state and nothing else.
#include <string>

#include "sdk/base/device_buffer.h"
#include "tests/sdk/support/errors.h"
#include "tests/sdk/support/rig.h"

namespace tf::sdk::test {
namespace {

// Blocks of an odd size, in reverse order.
class Blocks {
 public:
  Blocks(const Rig& rig, uint32_t position, uint32_t memory)
      : bytes_(rig.engine.snapshots().measure(position)),
        pointers_((bytes_ + kBlockBytes - 1) / kBlockBytes),
        memory_(rig.device->abi(), pointers_.size() * kBlockBytes, memory),
        on_device_(memory == TF_MEMORY_DEVICE) {
    for (size_t i = 0; i < pointers_.size(); ++i)
      pointers_[i] = memory_.as<char>() + (pointers_.size() - 1 - i) * kBlockBytes;
  }

  tf_snapshot_bytes abi() const { return {TF_SNAPSHOT_BYTES_SIZE, on_device_, bytes_, kBlockBytes, pointers_.data()}; }

  // These are for pinned blocks.
  char& first_byte() const { return *static_cast<char*>(pointers_.front()); }
  std::string contents() const {
    std::string all;
    for (const void* block : pointers_)
      all.append(static_cast<const char*>(block), std::min(kBlockBytes, bytes_ - all.size()));
    return all;
  }

 private:
  static constexpr uint64_t kBlockBytes = 50'003;

  uint64_t bytes_;
  std::vector<void*> pointers_;
  DeviceBuffer memory_;
  uint32_t on_device_;
};

void read_to(Rig& rig, uint32_t lane, Stream& stream, size_t position, uint32_t longest_piece) {
  while (stream.read < position) rig.read(lane, stream, std::min<size_t>(longest_piece, position - stream.read));
}

// Opens the lane, and leaves another stream's rows all over its memory.
void soil(Rig& rig, uint32_t lane) {
  Stream other = rig.new_stream(100);
  rig.engine.open_lane(lane);
  read_to(rig, lane, other, 100, 100);
  run_round(rig.engine, {rig.window(lane, other, 1, kMaxWindowRows)});
}

struct Outcome {
  std::vector<Stage> drafting;
  Logits logits;
};

// Reads the rest of the prompt, drafts, runs a window and closes the lane.
Outcome go_on(Rig& rig, uint32_t lane, Stream stream) {
  read_to(rig, lane, stream, stream.prompt.size(), rig.engine.plan().piece_rows);
  Outcome outcome;
  if (const uint32_t depth = rig.engine.model().drafter.max_depth; depth > 0) {
    outcome.drafting = traced(rig.engine, [&] { propose(rig.engine, {{lane, stream.reply[0], depth}}); });
  }
  outcome.logits = run_round(rig.engine, {rig.window(lane, stream, 3, 3)})[0];
  rig.engine.close_lane(lane);
  return outcome;
}

}  // namespace

TEST_P(TargetSuite, ResumingInOtherLanesAndPagesChangesNoBit) {
  const uint32_t longest = GetParam().prompt_tokens;
  for (const DrafterKind drafter : kAllDrafterKinds) {
    Rig saver(GetParam(), 1, 1, drafter);
    Rig rig(GetParam(), 3, 1, drafter);
    for (const auto& [position, more] : {std::pair{1U, 0U}, {2U, 3U}, {64U, 0U}, {65U, 70U}, {longest, 0U}}) {
      SCOPED_TRACE(testing::Message() << name_of(drafter) << ", at " << position << " of " << position + more);
      Stream stream = rig.new_stream(position + more);
      const Blocks blocks(rig, position, position % 2 == 0 ? TF_MEMORY_DEVICE : TF_MEMORY_PINNED);
      saver.engine.open_lane(0);
      read_to(saver, 0, stream, position, saver.engine.plan().piece_rows);
      saver.engine.save(0, blocks.abi());
      const Outcome fresh = go_on(saver, 0, stream);

      for (const uint32_t lane : {2, 0, 1}) soil(rig, lane);
      for (const uint32_t lane : {2, 1}) rig.engine.close_lane(lane);
      rig.engine.open_lane(2);
      rig.engine.restore(2, position, blocks.abi());
      const Outcome resumed = go_on(rig, 2, stream);
      rig.engine.close_lane(0);
      EXPECT_TRUE(same_bits(resumed.logits, fresh.logits, rig.vocab()));
      EXPECT_TRUE(same_stages(resumed.drafting, fresh.drafting));
    }
  }
}

TEST_P(TargetSuite, EqualStatesAreEqualBytes) {
  for (const DrafterKind drafter : kAllDrafterKinds) {
    Rig rig(GetParam(), 2, 1, drafter);
    for (const uint32_t position : {0, 2, 70}) {
      const Stream stream = rig.new_stream(position);
      const auto saved = [&](uint32_t lane, uint32_t longest_piece) {
        Stream copy = stream;
        const Blocks blocks(rig, position, TF_MEMORY_PINNED);
        rig.engine.open_lane(lane);
        read_to(rig, lane, copy, position, longest_piece);
        rig.engine.save(lane, blocks.abi());
        rig.engine.close_lane(lane);
        return blocks.contents();
      };
      const std::string first = saved(0, 70);
      soil(rig, 1);
      rig.engine.close_lane(1);
      EXPECT_TRUE(saved(1, 9) == first) << name_of(drafter) << ", at " << position;
    }
  }
}

// Such rounds may put off storing recurrent state. Lane 0 has no prompt.
TEST_P(TargetSuite, LanesOfSingleRowsAreSavedAndHandedOverWhole) {
  constexpr uint32_t kLanes = 6;
  Rig rig(GetParam(), kLanes);
  std::vector<Stream> streams;
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    streams.push_back(rig.new_stream(lane, 15));
    rig.engine.open_lane(lane);
    read_to(rig, lane, streams[lane], lane, lane);
  }
  const auto advance = [&](int rounds) {
    for (int round = 0; round < rounds; ++round) {
      std::vector<Window> windows(kLanes);
      for (uint32_t lane = 0; lane < kLanes; ++lane) windows[lane] = rig.window(lane, streams[lane], 1, 1);
      const std::vector<Logits> logits = run_round(rig.engine, windows);
      for (uint32_t lane = 0; lane < kLanes; ++lane) rig.keep(lane, streams[lane], 1, logits[lane]);
    }
  };
  const auto close_all = [&] {
    for (uint32_t lane = 0; lane < kLanes; ++lane) rig.engine.close_lane(lane);
  };

  advance(7);
  const std::vector<uint32_t> books = rig.engine.hand_over();
  close_all();
  rig.engine.take_over(books);
  advance(2);
  const uint32_t position = streams[1].read + streams[1].kept;
  const Blocks blocks(rig, position, TF_MEMORY_PINNED);
  rig.engine.save(1, blocks.abi());
  rig.engine.close_lane(1);
  rig.engine.open_lane(1);
  rig.engine.restore(1, position, blocks.abi());
  advance(6);
  close_all();
  for (const Stream& stream : streams) EXPECT_TRUE(same_bits(stream.logits, rig.run_plainly(stream), rig.vocab()));
}

TEST_P(TargetSuite, ShortOrForeignBytesAreRefusedAndLeaveTheLaneFresh) {
  Rig rig(GetParam(), 2);
  const Stream stream = rig.new_stream(70, 2);
  const Logits plain = rig.run_plainly(stream);
  Stream reading = stream;
  const Blocks blocks(rig, 70, TF_MEMORY_PINNED);
  rig.engine.open_lane(1);
  read_to(rig, 1, reading, 70, 70);
  rig.engine.save(1, blocks.abi());
  const auto refused = [&](uint32_t lane, uint32_t position, const tf_snapshot_bytes& bytes, std::string_view words) {
    return refuses([&] { rig.engine.restore(lane, position, bytes); }, TF_BAD_ARGUMENT, {words});
  };
  tf_snapshot_bytes cut = blocks.abi();
  --cut.bytes;

  EXPECT_TRUE(refuses([&] { rig.engine.save(1, cut); }, TF_BAD_ARGUMENT, {"bytes, not"}));
  EXPECT_TRUE(refused(0, 70, blocks.abi(), "not open"));
  EXPECT_TRUE(refused(1, 70, blocks.abi(), "has had rows"));
  rig.engine.open_lane(0);
  EXPECT_TRUE(refused(0, 70, cut, "bytes, not"));
  EXPECT_TRUE(refused(0, 69, blocks.abi(), "bytes, not"));
  EXPECT_TRUE(refused(0, UINT32_MAX, blocks.abi(), "past the context"));
  ++blocks.first_byte();
  EXPECT_TRUE(refused(0, 70, blocks.abi(), "are not a"));

  read_piece(rig.engine, 0, stream.prompt);
  EXPECT_TRUE(same_bits(run_round(rig.engine, {{0, stream.reply}})[0], plain, rig.vocab()));
  EXPECT_TRUE(refuses([&] { rig.engine.save(0, blocks.abi()); }, TF_BAD_ARGUMENT, {"a keep of one row"}));
}

}  // namespace tf::sdk::test
