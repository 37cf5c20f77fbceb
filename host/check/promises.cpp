#include "host/check/promises.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <random>
#include <utility>

#include "core/util/error.h"
#include "host/check/child.h"
#include "host/check/streams.h"

namespace tf::check {

std::string Promises::plain_steps_repeat() {
  // The first stream runs again, in a lane that the others have used.
  for (uint32_t turn = 0; turn <= kStreamCount; ++turn) {
    Stream stream(instance_, 0, turn % kStreamCount);
    stream.read_all();
    stream.finish();
    if (turn < kStreamCount) plain_.push_back(stream.rows());
    stream.require_same_rows(plain_[turn % kStreamCount]);
  }
  return fmt::format("{} steps give the same bits in a lane that was opened again", plain_[0].size());
}

std::string Promises::drafted_equals_plain() {
  const tf_generate_plan& plan = instance_.plan();
  const uint32_t widest = std::min({plan.max_window_rows, plan.max_round_rows, instance_.config().context / 4, 8U});
  if (widest < 2) throw NotApplicable("a window has one row at most");
  Stream stream(instance_, 0, 0);
  stream.read_all();
  for (uint32_t round = 0; !stream.ended(); ++round) {
    const uint32_t right = round % 3 == 2 ? widest : 1 + round % (widest - 1);
    const tf_window* window = stream.offer(right, widest - right);
    instance_.run_round({&window, 1});
    stream.keep();
  }
  stream.require_same_rows(plain_[0]);
  return fmt::format("windows of up to {} rows, kept whole and in part", widest);
}

std::string Promises::resumed_equals_fresh() {
  for (const uint32_t piece_rows : {1U, 37U}) {
    Stream stream(instance_, 0, 0);
    stream.read(stream.prompt_length() / 8, piece_rows);
    stream.read(stream.prompt_length(), 2 * piece_rows + 11);
    stream.finish();
    stream.require_same_rows(plain_[0]);
  }
  return "a prompt cut into pieces of 1, 13 and 85 rows";
}

std::string Promises::concurrent_equals_solo() {
  const tf_generate_config& config = instance_.config();
  const auto count = static_cast<uint32_t>(std::min<uint64_t>(
      {kStreamCount, config.lanes, instance_.plan().max_round_rows, config.pool_tokens / config.context}));
  if (count < 2) throw NotApplicable("there is room for one lane only");
  std::deque<Stream> streams;
  for (uint32_t number = 0; number < count; ++number) streams.emplace_back(instance_, count - 1 - number, number);
  for (Stream& stream : streams) stream.read(stream.prompt_length() / 2);
  for (Stream& stream : streams) stream.read_all();
  // Each stream joins a round later than the one before, so that the rounds' size and order change.
  for (uint32_t round = 0; !streams.back().ended(); ++round) {
    std::vector<Stream*> present;
    std::vector<const tf_window*> windows;
    for (uint32_t number = 0; number < count && number <= round; ++number) {
      if (streams[number].ended()) continue;
      present.push_back(&streams[number]);
      windows.push_back(streams[number].offer(1));
    }
    instance_.run_round(windows);
    for (Stream* stream : present) stream->keep();
  }
  for (uint32_t number = 0; number < count; ++number) streams[number].require_same_rows(plain_[number]);
  return fmt::format("{} lanes in shared rounds", count);
}

Promises::Saved Promises::save_midway() {
  if (!instance_.describe_snapshots()) throw NotApplicable("the plugin has no snapshots");
  Stream stream(instance_, 0, 0);
  stream.read(stream.prompt_length() * 2 / 3);
  Saved saved{stream.position(), stream.save()};
  // Saving must leave the lane as it was.
  stream.read_all();
  stream.finish();
  stream.require_same_rows(plain_[0]);
  return saved;
}

std::string Promises::snapshot_continues() {
  Saved saved = save_midway();
  // Another stream first, so that nothing is left over for a snapshot to lean on.
  for (const uint32_t lane : {0U, last_lane()}) Stream(instance_, lane, 1).read_all();
  Stream stream(instance_, last_lane(), 0);
  stream.restore(saved.position, saved.state);
  stream.read_all();
  stream.finish();
  stream.require_same_rows(plain_[0]);
  return fmt::format("{} bytes at position {}, restored in lane {}", saved.state.size(), saved.position, last_lane());
}

std::string Promises::damaged_snapshots_are_refused() {
  const Saved saved = save_midway();
  const std::vector<std::byte>& whole = saved.state;
  if (whole.empty()) throw NotApplicable("a state has no bytes");
  std::vector<std::byte> noise(whole.size());
  std::ranges::generate(noise, [random = std::mt19937(1)]() mutable { return static_cast<std::byte>(random()); });
  std::pair<const char*, std::vector<std::byte>> damaged[] = {
      {"that lacks its last byte", {whole.begin(), whole.end() - 1}},
      {"cut in half", {whole.begin(), whole.begin() + std::ssize(whole) / 2}},
      {"of no bytes", {}},
      {"of random bytes", noise}};

  Stream stream(instance_, 0, 0);
  for (auto& [how, state] : damaged) {
    try {
      stream.restore(saved.position, state);
    } catch (const core::PluginError& error) {
      if (error.status() == TF_BAD_ARGUMENT) continue;
      throw core::InputError(fmt::format("a snapshot {} gives status {}, not TF_BAD_ARGUMENT", how, error.status()));
    }
    throw core::InputError(fmt::format("a snapshot {} is accepted", how));
  }
  stream.read_all();
  stream.finish();
  stream.require_same_rows(plain_[0]);
  return "short, empty and random ones are refused, and the lane goes on from position 0";
}

std::string Promises::snapshot_after_windows_continues() {
  const std::optional<tf_snapshot_info> info = instance_.describe_snapshots();
  if (!info || info->saves_windows == 0) throw NotApplicable("the plugin saves no lane that has had windows");
  Stream stream(instance_, 0, 0);
  stream.read_all();
  stream.step();
  std::vector<std::byte> state = stream.save();
  instance_.close_lane(0);
  Stream(instance_, 0, 1).read_all();
  instance_.open_lane(0);
  stream.restore(stream.position(), state);
  stream.finish();
  stream.require_same_rows(plain_[0]);
  return "a state saved after a window is restored, and goes on";
}

std::string Promises::handover_continues(
    const std::function<std::unique_ptr<core::LanguageInstance>()>& create_successor) {
  Stream stream(instance_, last_lane(), 0);
  stream.read_all();
  stream.step();
  // As in a swap, it is created while a lane is open, and the first instance is destroyed under the second.
  std::unique_ptr<core::LanguageInstance> other = create_successor();
  if (other->lease().lane_buffers() != instance_.lease().lane_buffers()) {
    throw core::InputError("a second instance of the same config does not ask for the same lane buffers");
  }
  other->take_over(instance_.hand_over());
  instance_.exchange(*other);
  other.reset();
  stream.finish();
  stream.require_same_rows(plain_[0]);
  return "a lane goes on in a second instance, in the middle of its reply";
}

}  // namespace tf::check
