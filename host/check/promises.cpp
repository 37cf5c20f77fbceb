#include "host/check/promises.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <deque>
#include <random>
#include <utility>

#include "core/util/error.h"
#include "host/check/child.h"
#include "host/check/streams.h"

namespace tf::check {

uint32_t Promises::most_streams() const {
  const tf_generate_config& config = instance_.config();
  return static_cast<uint32_t>(std::min<uint64_t>(
      {kStreamCount, config.lanes, instance_.plan().max_round_rows, config.pool_tokens / config.context}));
}

uint32_t Promises::widest_window() const {
  const tf_generate_plan& plan = instance_.plan();
  return std::min({plan.max_window_rows, plan.max_round_rows, instance_.config().context / 4, 8U});
}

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
  const uint32_t widest = widest_window();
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
  const uint32_t count = most_streams();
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

// The prompts end one after another, so that passes have pieces alone, then a window too, then several.
std::string Promises::mixed_passes_equal_solo() {
  if (!instance_.has_passes()) throw NotApplicable("the plugin has no passes");
  const uint32_t count = std::min(most_streams(), instance_.pass_rows());
  if (count < 2) throw NotApplicable("there is room for one lane only");
  std::deque<Stream> streams;
  for (uint32_t number = 0; number < count; ++number) streams.emplace_back(instance_, count - 1 - number, number);
  while (streams.front().position() < streams.front().prompt_length()) {
    std::vector<const tf_piece*> pieces;
    std::vector<const tf_window*> windows;
    std::vector<Stream*> reading;
    std::vector<Stream*> replying;
    for (Stream& stream : streams) {
      if (stream.position() < stream.prompt_length()) {
        pieces.push_back(stream.offer_piece(std::min(13U, instance_.pass_rows() / count)));
        reading.push_back(&stream);
      } else if (!stream.ended()) {
        windows.push_back(stream.offer(1));
        replying.push_back(&stream);
      }
    }
    instance_.run_pass(pieces, windows);
    for (Stream* stream : reading) stream->advance();
    for (Stream* stream : replying) stream->keep();
  }
  for (uint32_t number = 0; number < count; ++number) {
    streams[number].read_all();
    streams[number].finish();
    streams[number].require_same_rows(plain_[number]);
  }
  return fmt::format("the pieces and windows of {} lanes in shared passes", count);
}

std::string Promises::window_logprobs_hold() {
  if (!instance_.has(TF_GENERATE_LOGPROBS) || !instance_.samples()) throw NotApplicable("the host works them out");
  std::vector<uint64_t> narrow;
  for (const uint32_t rows : {1U, widest_window()}) {
    Stream stream(instance_, 0, 0);
    stream.read_all();
    stream.score_windows();
    while (!stream.ended()) {
      instance_.run_round(std::array{stream.offer(rows)});
      stream.keep();
    }
    if (narrow.empty()) narrow = stream.scores();
    stream.require_same_scores(narrow);
    stream.require_same_rows(plain_[0]);
  }
  return "they are those of the logits, and the same in narrow and wide windows";
}

std::string Promises::prompt_logprobs_hold() {
  if (!instance_.has(TF_GENERATE_LOGPROBS)) throw NotApplicable("the host works them out");
  std::vector<uint64_t> whole;
  {
    Stream stream(instance_, 0, 0);
    stream.score_pieces();
    stream.read_all();
    stream.finish();
    stream.require_same_rows(plain_[0]);
    whole = stream.scores();
  }
  Stream stream(instance_, 0, 0);
  stream.score_pieces();
  if (instance_.has_passes() && std::min(most_streams(), instance_.pass_rows()) > 1) {
    Stream other(instance_, 1, 1);
    const uint32_t rows = std::min(7U, instance_.pass_rows() / 2);
    while (other.position() < other.prompt_length()) {
      instance_.run_pass(std::array{other.offer_piece(rows), stream.offer_piece(rows)}, {});
      other.advance();
      stream.advance();
    }
  }
  stream.read(stream.prompt_length(), 7);
  stream.require_same_scores(whole);
  return "they are the same however the prompt is cut, and change no later row";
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
