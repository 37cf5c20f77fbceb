#include <gtest/gtest.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <thread>

#include "core/serving/cache/snapshot_points.h"
#include "core/util/bytes.h"
#include "core/util/files.h"
#include "tests/core/serving/lanes/rig.h"
#include "tests/core/support/fixtures.h"

namespace {

// Unless it is empty, this folder is all there is on a disk of that size.
std::filesystem::path small_disk;
uint64_t small_disk_bytes = 0;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names
extern "C" ssize_t __real_write(int descriptor, const void* data, size_t bytes);
extern "C" ssize_t __wrap_write(int descriptor, const void* data, size_t bytes) {
  if (small_disk.empty()) return __real_write(descriptor, data, bytes);
  uint64_t used = bytes;
  for (const auto& file : tf::core::list_folder(small_disk)) used += std::filesystem::file_size(file);
  if (used <= small_disk_bytes) return __real_write(descriptor, data, bytes);
  errno = ENOSPC;
  return -1;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace tf::testing {
namespace {

namespace fs = std::filesystem;
using core::kGiB;
using core::kMiB;
using Rows = std::vector<uint32_t>;

TEST(Marks, CutOnlyWhereALaterPromptGainsEnough) {
  EXPECT_EQ(core::choose_snapshot_points({0, 10}, {}), Rows());
  EXPECT_EQ(core::choose_snapshot_points({0, 299}, {}), Rows({299}));
  EXPECT_EQ(core::choose_snapshot_points({0, 999}, {999, 900, 100}), Rows({100, 900, 999}));
  EXPECT_EQ(core::choose_snapshot_points({900, 999}, {999, 910, 100}), Rows({999}));
  EXPECT_EQ(core::choose_snapshot_points({0, 999, 1}, {999, 900, 5}), Rows({899, 998}));
  EXPECT_EQ(core::choose_snapshot_points({0, 999, 0, 255}, {}), Rows({999}));
  EXPECT_EQ(core::choose_snapshot_points({100, 999, 1, 400}, {}), Rows({399, 999}));
  EXPECT_EQ(core::choose_snapshot_points({995, 999}, {}), Rows());
}

TEST(Placement, UsesTheCardOnlyWhenItHasRoomThatNobodyHeldBack) {
  const core::CacheNeeds roomy{{}, false, false, 170'000'000, 2 * kGiB, 60 * kGiB, 100 * kGiB};
  const auto place = [&](const std::function<void(core::CacheNeeds&)>& change) {
    core::CacheNeeds needs = roomy;
    change(needs);
    const core::CachePlacement placement = core::place_cache(needs);
    return std::pair(placement.on_device, placement.bytes / kGiB);
  };
  using Place = std::pair<bool, uint64_t>;
  EXPECT_EQ(core::place_cache(roomy).block_bytes, 4 * kMiB);
  core::CacheNeeds dense = roomy;
  dense.least_state_bytes = 2 * kMiB;
  EXPECT_EQ(core::place_cache(dense).block_bytes, 4 * kMiB);
  dense.wanted_bytes = kGiB / 4;
  EXPECT_EQ(core::place_cache(dense).block_bytes, kMiB / 8);
  EXPECT_EQ(place([](auto&) {}), Place(true, 16));
  EXPECT_EQ(place([](auto& needs) { needs.context_was_given = true; }), Place(false, 16));
  EXPECT_EQ(place([](auto& needs) { needs.has_disk = true; }), Place(false, 16));
  EXPECT_EQ(place([](auto& needs) { needs.card_bytes = 8 * kGiB; }), Place(true, 6));
  EXPECT_EQ(place([](auto& needs) { needs.card_bytes = 3 * kGiB, needs.host_bytes = 20 * kGiB; }), Place(false, 5));
  EXPECT_EQ(place([](auto& needs) { needs.wanted_bytes = 40 * kGiB; }), Place(true, 40));
  EXPECT_EQ(place([](auto& needs) { needs.wanted_bytes = 400 * kGiB; }), Place(false, 100));
}

class Cache : public ::testing::Test {
 protected:
  // Of a prompt of 320 tokens.
  static constexpr uint64_t kStateBytes = uint64_t{320} * 8;

  void start(uint64_t bytes = kMiB, uint32_t lookahead = 0, const std::optional<core::DiskSetup>& disk = std::nullopt) {
    stop();
    rig = std::make_unique<Rig>(fake_plan(), 4, 8192, 32768, std::vector<int32_t>(), [&](FakeEngine& fake) {
      fake.model.lookahead = lookahead;
      core::Engine engine{fake.load()};
      engine.cache = make_cache(fake, *engine.instance, bytes, disk);
      return engine;
    });
  }
  void start_on_disk(char identity = 'a', uint64_t bytes = kMiB) {
    stop();
    core::prepare_state_folder(states);
    start(kMiB, 0, core::DiskSetup{states, bytes, std::string(64, identity)});
  }
  void stop() {
    if (rig) {
      EXPECT_EQ(rig->model.violations, std::vector<std::string>());
    }
    rig.reset();
  }
  void TearDown() override {
    stop();
    small_disk.clear();
  }
  // Files that are written within one tick of the clock would be of one age.
  void stop_and_age_files() {
    stop();
    for (const fs::path& file : core::list_folder(states)) {
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::seconds(1));
    }
  }

  // Having checked the reply.
  uint32_t cached(const core::LaneRequest& request) {
    const core::Finish finish = rig->run(request);
    EXPECT_EQ(finish.tokens, solo_reply(request, request.max_tokens.value_or(0)));
    return finish.cached_tokens;
  }
  uint32_t cached(size_t prompt_tokens, uint64_t seed = 0) { return cached(make_request(prompt_tokens, 4, seed)); }

  TempFolder folder;
  fs::path states = folder / "states";
  CapturedLog log;
  std::unique_ptr<Rig> rig;
};

TEST_F(Cache, ARepeatedPromptNeedsNoPieceAndALongerOneResumes) {
  start();
  EXPECT_EQ(cached(300), 0U);
  EXPECT_EQ(cached(300), 299U);
  EXPECT_EQ(cached(400), 299U);
  EXPECT_EQ(cached(299), 0U);
  EXPECT_EQ(rig->rows_of("prompt"), Rows({299, 100, 298}));
  core::LaneRequest fresh = make_request(400, 4);
  fresh.use_cache = false;
  EXPECT_EQ(cached(fresh), 0U);
  EXPECT_EQ(rig->status().cache.hits, 2U);
}

TEST_F(Cache, TheLookaheadIsPartOfTheKey) {
  for (const uint32_t lookahead : {0, 1}) {
    start(kMiB, lookahead);
    core::LaneRequest request = make_request(100, 4);
    cached(request);
    request.prompt.back() ^= 1;
    EXPECT_EQ(cached(request), lookahead == 0 ? 99U : 0U);
  }
}

TEST_F(Cache, PromptsThatArriveTogetherShareWhatTheFirstReads) {
  start();
  for (uint32_t i = 0; i < 4; ++i) {
    core::LaneRequest request = make_request(3100 + i, 2);
    request.prompt[3000] = static_cast<int32_t>(i);
    request.shared.system = 3000;
    rig->add(request);
  }
  ASSERT_TRUE(rig->drain());
  EXPECT_LT(rig->status().prompt_tokens, 3500U);
}

TEST_F(Cache, TheLeastRecentlyUsedGoesFirstAndNoneForAStateTooLarge) {
  start(2 * kStateBytes);
  for (const uint64_t seed : {1, 2, 1, 3}) cached(320, seed);
  cached(1000, 4);
  EXPECT_EQ(rig->status().cache.evictions, 1U);
  EXPECT_EQ(rig->status().cache.bytes, 2 * kStateBytes);
  EXPECT_EQ(cached(320, 1), 319U);
  EXPECT_EQ(cached(320, 2), 0U);
}

TEST_F(Cache, AFailedRestoreFallsToTheNextShorterAndAFailedSaveCostsOnlyTheState) {
  start();
  cached(100);
  cached(200);
  rig->model.interfere = [](const FakeModel::Call& call) {
    return call.name == "save" || (call.name == "restore" && call.rows == 199) ? TF_INTERNAL : TF_OK;
  };
  EXPECT_EQ(cached(300), 99U);
  EXPECT_EQ(rig->status().cache.states, 1U);
}

TEST_F(Cache, AReplyIsReadAgainWhenIdleAndGivesWayToARequest) {
  start();
  core::LaneRequest request = make_request(100, 1000);
  request.next_prompt = [](std::span<const int32_t> tokens) { return std::vector(tokens.begin(), tokens.end()); };
  const std::vector<int32_t> reply = rig->run(request).tokens;
  rig->model.calls.clear();
  while (rig->rows_of("prompt").empty()) rig->batcher.do_idle_work();
  EXPECT_EQ(cached(50, 1), 0U);
  while (rig->batcher.has_idle_work()) rig->batcher.do_idle_work();
  EXPECT_EQ(rig->model.open_lanes(), 0U);

  request.prompt.insert(request.prompt.end(), reply.begin(), reply.end());
  request.prompt.push_back(1);
  EXPECT_EQ(cached(request), 1100U);
  EXPECT_EQ(rig->status().cache.hits, 1U);
}

TEST_F(Cache, IdleReadingPassesOverOldTurnsAndStatesThatCannotFit) {
  const auto rows_read_when_idle = [&](size_t prompt_tokens, int turns) {
    core::LaneRequest request = make_request(prompt_tokens, 40);
    request.next_prompt = [](std::span<const int32_t> tokens) { return std::vector(tokens.begin(), tokens.end()); };
    for (int turn = 0; turn < turns; ++turn) {
      const std::vector<int32_t> reply = rig->run(request).tokens;
      request.prompt.insert(request.prompt.end(), reply.begin(), reply.end());
    }
    rig->model.calls.clear();
    while (rig->batcher.has_idle_work()) rig->batcher.do_idle_work();
    return rig->rows_of("prompt");
  };
  start(2 * kStateBytes);
  EXPECT_EQ(rows_read_when_idle(100, 5), Rows({41}));
  EXPECT_EQ(rows_read_when_idle(1000, 1), Rows());
}

TEST_F(Cache, AStateInUseGetsBackAFileThatItLost) {
  start_on_disk('a', 2 * kStateBytes);  // one file
  uint64_t writes = 0;
  for (const uint64_t seed : {1, 2, 1}) {
    cached(320, seed);
    ++writes;
    for (int tries = 0; tries < 2000 && rig->status().cache.disk_writes < writes; ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
  start_on_disk();
  EXPECT_EQ(cached(320, 1), 319U);
}

TEST_F(Cache, StatesOnDiskOutliveARestartForTheirOwnModelAndOwnerOnly) {
  start_on_disk();
  cached(320);
  start_on_disk('b');
  EXPECT_EQ(cached(320), 0U);
  start_on_disk();
  EXPECT_EQ(cached(320), 319U);
  EXPECT_EQ(rig->rows_of("prompt"), Rows());
  EXPECT_EQ(fs::status(states).permissions(), fs::perms::owner_all);
  for (const fs::path& file : core::list_folder(states)) {
    EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }
}

TEST_F(Cache, AFileThatIsCutOrChangedAnywhereIsSkippedAndThenMended) {
  start_on_disk();
  cached(320);
  stop();
  const fs::path file = core::list_folder(states).at(0);
  const std::string sound = core::read_file(file);
  for (size_t at = 0; at < sound.size(); at += at < 100 ? 3 : 377) {
    std::string flipped = sound;
    flipped[at] ^= 1;
    for (const std::string& bytes : {flipped, sound.substr(0, at)}) {
      std::ofstream(file, std::ios::binary) << bytes;
      start_on_disk();
      EXPECT_EQ(cached(320), 0U) << "at byte " << at << " of " << bytes.size();
      stop();
      EXPECT_TRUE(core::read_file(file) == sound);
    }
  }
  EXPECT_NE(log.text().find("its checksum is wrong"), std::string::npos);
}

TEST_F(Cache, TheFolderKeepsToItsSizeAndSparesOtherFiles) {
  const fs::path notes = folder.write("states/notes.state", std::string(100'000, 'x'));
  for (const uint64_t seed : {1, 2, 1, 3}) {
    start_on_disk('a', 4 * kStateBytes);  // two files
    cached(320, seed);
    stop_and_age_files();
  }
  EXPECT_EQ(core::list_folder(states).size(), 3U);
  EXPECT_TRUE(fs::exists(notes));
  start_on_disk();
  EXPECT_EQ(cached(320, 1), 319U);
  EXPECT_EQ(cached(320, 2), 0U);
}

TEST_F(Cache, OnAFullDiskOldStatesMakeWayButNotForOneThatCannotFit) {
  small_disk = states;
  small_disk_bytes = 4 * kStateBytes;  // two files
  for (const uint64_t seed : {1, 2, 3, 4}) {
    start_on_disk();
    cached(320, seed);
    stop_and_age_files();
  }
  start_on_disk();
  cached(2000, 5);
  start_on_disk();
  EXPECT_NE(log.text().find("the disk is full"), std::string::npos);
  EXPECT_EQ(core::list_folder(states).size(), 2U);
  EXPECT_EQ(cached(320, 3), 319U);
  EXPECT_EQ(cached(320, 4), 319U);
}

TEST_F(Cache, AScopeSeesOnlyItsOwnStatesInMemoryAndOnDisk) {
  const auto cached_for = [&](const std::string& scope) {
    core::LaneRequest request = make_request(320, 4);
    request.cache_scope = scope;
    return cached(request);
  };
  start_on_disk();
  EXPECT_EQ((Rows{cached_for("a"), cached_for("b"), cached_for("a")}), Rows({0, 0, 319}));
  start_on_disk();
  EXPECT_EQ((Rows{cached_for(""), cached_for("c"), cached_for("b"), cached_for("")}), Rows({0, 0, 319, 319}));
}

// Otherwise a guess would leave a state where it parts from another's prompt, and a second guess would find that.
TEST_F(Cache, AnotherScopesPromptDoesNotMoveTheSnapshotPoints) {
  start();
  core::LaneRequest request = make_request(400, 4);
  cached(request);
  request.cache_scope = "other";
  request.prompt[300] ^= 1;
  cached(request);
  EXPECT_EQ(rig->rows_of("prompt"), Rows({399, 399}));
}

TEST_F(Cache, AReplyThatIsReadWhenIdleStaysInItsScope) {
  start();
  core::LaneRequest request = make_request(100, 40);
  request.cache_scope = "a";
  request.next_prompt = [](std::span<const int32_t> tokens) { return std::vector(tokens.begin(), tokens.end()); };
  const std::vector<int32_t> reply = rig->run(request).tokens;
  while (rig->batcher.has_idle_work()) rig->batcher.do_idle_work();
  request.prompt.insert(request.prompt.end(), reply.begin(), reply.end());
  request.prompt.push_back(1);
  EXPECT_EQ(cached(request), 140U);
  request.cache_scope.clear();
  EXPECT_EQ(cached(request), 0U);
}

// Files hold these ids, so they are part of the format. The bits are those of the standard's mt19937.
TEST(CacheKey, IsTheSameInEveryRelease) {
  const std::vector<int32_t> tokens = {5, 6, 7};
  EXPECT_EQ(core::cache_key(tokens, {}, ""), tokens);
  std::seed_seq seed{'k', 'e', 'y'};
  std::mt19937 draw(seed);
  for (size_t i = 0; const int32_t id : core::cache_key(tokens, {}, "key")) {
    EXPECT_EQ(id, tokens[i++] ^ static_cast<int32_t>(draw()));
  }
}

TEST_F(Cache, AFolderThatVanishesCostsOnlyItsStates) {
  start_on_disk();
  cached(320);
  start_on_disk();
  fs::remove_all(states);
  EXPECT_EQ(cached(320), 0U);
  EXPECT_EQ(cached(320), 319U);
  stop();
  EXPECT_NE(log.text().find("cannot keep a state"), std::string::npos);
}

}  // namespace
}  // namespace tf::testing
