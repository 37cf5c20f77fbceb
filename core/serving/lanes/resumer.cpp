#include "core/serving/lanes/resumer.h"

#include <algorithm>
#include <utility>

#include "core/serving/cache/snapshot_points.h"

namespace tf::core {
namespace {

// Restoring takes milliseconds from host memory, so a crowd is resumed over several passes while others decode.
constexpr double kMostSecondsWhileDecoding = 0.04;

// The last position that the stream may resume at: rows whose logprobs are still wanted must be read.
uint32_t resume_limit(const Stream& stream) {
  return stream.lacks_scores() ? std::min(stream.scored, stream.prompt_rows_left()) : stream.prompt_rows_left();
}

// Where `leader` should save a state for `stream`, which has a way to `reach` without it; 0 if that does not pay.
uint32_t parting_point(const Stream& stream, const Stream& leader, uint32_t reach, uint32_t lookahead) {
  if (leader.ended || !leader.request.use_cache || leader.prompt_rows_left() == 0) return 0;
  const uint32_t leader_end = leader.finish.prompt_tokens - 1;
  const uint32_t limit = std::min(resume_limit(stream), leader_end);
  // A leader that waits for a state itself will read nothing before that one.
  const uint32_t leader_start = std::max(leader.fed, leader.lead ? leader.lead->position : 0);
  // A state in the middle of the leader's prompt cuts its piece in two, so it must save more rows.
  const uint32_t least = std::max(leader_start + 1, reach + kLeastPosition);
  const uint32_t least_cut = std::max(leader_start + 1, reach + kLesserGap);
  const uint32_t probe = std::min(leader_end, least_cut) - 1;
  if (limit < least || probe >= limit || stream.key()[probe] != leader.key()[probe]) return 0;

  const auto common = std::ranges::mismatch(stream.key(), leader.key()).in1 - stream.key().begin();
  const uint32_t most = std::min(limit, std::max(static_cast<uint32_t>(common), lookahead) - lookahead);
  if (most == leader_end) return most;
  if (most < least_cut) return 0;
  const auto is_near = [&](uint32_t point) { return point >= least_cut && point <= most && point + kLesserGap > most; };
  if (const auto near = std::ranges::find_if(leader.awaited_points, is_near); near != leader.awaited_points.end()) {
    return *near;
  }
  const uint32_t system_point = std::max(leader.request.shared.system, lookahead) - lookahead;
  return is_near(system_point) ? system_point : most;
}

Stream::Lead find_lead(const Stream& stream, Streams older, const PromptCache& cache) {
  Stream* leader = nullptr;
  uint32_t reach = cache.longest(stream.key(), resume_limit(stream));
  for (const auto& other : older) {
    const uint32_t point = parting_point(stream, *other, reach, cache.lookahead());
    if (point == 0 || !cache.can_hold(point)) continue;
    leader = other.get();
    reach = point;
  }
  if (leader == nullptr) return {};
  std::vector<uint32_t>& points = leader->awaited_points;
  if (!std::ranges::binary_search(points, reach)) points.insert(std::ranges::lower_bound(points, reach), reach);
  return {leader->admission, reach};
}

bool is_on_its_way(const Stream::Lead& lead, Streams older) {
  const auto leader = std::ranges::lower_bound(older, lead.admission, {}, &Stream::admission);
  return leader != older.end() && (*leader)->admission == lead.admission && !(*leader)->ended &&
         (*leader)->fed < lead.position && std::ranges::binary_search((*leader)->awaited_points, lead.position);
}

}  // namespace

// A prompt that has not begun looks again at every step, as one ahead of it may have left a state that they share.
void Resumer::resume(Streams running, PromptCache& cache) {
  const bool all_wait = std::ranges::all_of(running, &Stream::awaits_state);
  cache.collect(std::chrono::milliseconds(all_wait && !running.empty() ? 1 : 0));
  const bool others_decode = std::ranges::any_of(running, &Stream::decodes);
  const double deadline = instance_.now() + kMostSecondsWhileDecoding;
  bool is_late = false;
  for (size_t i = 0; i < running.size(); ++i) {
    Stream& stream = *running[i];
    if (stream.ended || !stream.request.use_cache || stream.fed > 0 || resume_limit(stream) == 0) continue;
    try {
      stream.awaits_state = is_late || !resume(stream, running.first(i), cache);
    } catch (const std::exception& error) {  // the plugin's, or the allocator's
      stream.end(FinishReason::kFailed, error.what());
    }
    if (stream.fed > 0) is_late = others_decode && instance_.now() > deadline;
  }
}

bool Resumer::resume(Stream& stream, Streams older, PromptCache& cache) {
  if (stream.lead && is_on_its_way(*stream.lead, older)) return false;
  if (cache.fetch(stream.key(), resume_limit(stream))) return false;
  // Older streams only leave, so one that found no leader need not look again.
  if (!stream.lead || stream.lead->position > 0) stream.lead = find_lead(stream, older, cache);
  if (stream.lead->position > 0) return false;

  stream.fed = cache.resume(stream.lane, stream.key(), resume_limit(stream));
  if (stream.fed == 0) return true;
  stream.snapshot_points.reset();
  if (stream.was_evicted) return true;
  stream.finish.cached_tokens = stream.fed;
  cached_tokens_ += stream.fed;
  ++hits_;
  return true;
}

}  // namespace tf::core
