#include "core/serving/lanes/batcher.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/serving/cache/snapshot_points.h"

namespace tf::core {
namespace {

// Bounds the pause that a newcomer's prompt makes in the others' replies.
constexpr uint32_t kPromptRowsWhileDecoding = 512;

}  // namespace

Batcher::Batcher(LanguageInstance& instance, std::vector<int32_t> eos_tokens, Drafter* drafter, PromptCache* cache,
                 std::optional<uint64_t> pool_tokens)
    : instance_(instance),
      cache_(cache),
      pool_(instance.plan(), instance.config(), pool_tokens),
      round_(instance, pool_, std::move(eos_tokens), drafter),
      free_lanes_(instance.config().lanes) {
  std::iota(free_lanes_.rbegin(), free_lanes_.rend(), 0);
  running_.reserve(free_lanes_.size());
  if (cache != nullptr) idle_prefiller_.emplace(instance, *cache);
}

void Batcher::add(std::unique_ptr<Stream>&& stream) {
  const std::optional<uint32_t> max_tokens = stream->request.max_tokens;
  stream->max_length = max_tokens ? stream->length() + *max_tokens : instance_.config().context;
  if (max_tokens == 0U && !stream->is_scoring()) stream->end(FinishReason::kLength);
  stream->queued_after = admissions_;
  waiting_.add(std::move(stream));
}

void Batcher::step() {
  leave_idle_work();
  end_cancelled();
  retire_ended();
  admit();
  resume_prompts();
  prefill();
  end_cancelled();
  retire_ended();
  decode(false);
  if (!instance_.fault().empty()) end_all(FinishReason::kFailed, instance_.fault());
  retire_ended();
}

bool Batcher::has_idle_work() const {
  return idle_prefiller_ && instance_.fault().empty() &&
         (idle_prefiller_->has_work() || cache_->wants_memory(PromptCache::kSavesAhead));
}

// The reader's own save must not have to allocate either, since a request may arrive meanwhile.
void Batcher::do_idle_work() {
  if (throttle_.is_hot()) return ThermalThrottle::pause();
  if (idle_prefiller_ && idle_prefiller_->has_work() && !cache_->wants_memory(PromptCache::kSavesAhead - 1)) {
    idle_prefiller_->step();
  } else {
    cache_->add_memory();
  }
}

void Batcher::end_all(FinishReason reason, const std::string& error) {
  for_each_stream([&](Stream& stream) {
    if (!stream.ended) stream.end(reason, error);
  });
  retire_ended();
}

std::vector<std::unique_ptr<Stream>> Batcher::take_finished() { return std::exchange(finished_, {}); }

void Batcher::leave_idle_work() {
  if (idle_prefiller_) idle_prefiller_->yield();
}

void Batcher::step_plainly() {
  decode(true);
  retire_ended();
}

void Batcher::evict_all() {
  while (!running_.empty()) evict(*running_.back());
}

void Batcher::stop_caching_begun_streams() {
  for_each_stream([](Stream& stream) {
    stream.awaits_disk = false;
    stream.snapshot_points.reset();
    if (stream.fed > 0 || stream.was_evicted) stream.request.use_cache = false;
  });
}

void Batcher::rebind(Drafter* drafter, PromptCache* cache) {
  round_.set_drafter(drafter);
  if (running_.empty()) pool_ = PagePool(instance_.plan(), instance_.config(), std::nullopt);
  if (cache == std::exchange(cache_, cache)) return;
  idle_prefiller_.reset();
  if (cache != nullptr) idle_prefiller_.emplace(instance_, *cache);
}

void Batcher::report(EngineStatus& status) const {
  status.fault = instance_.fault();
  status.active = static_cast<uint32_t>(running_.size());
  status.queued = static_cast<uint32_t>(waiting_.size());
  status.pool_tokens_used = pool_.used_tokens();
  status.rounds = rounds_;
  status.prompt_tokens = prompt_tokens_;
  status.generated_tokens = generated_tokens_;
  status.evictions = evictions_;
  status.round_seconds = instance_.round_totals().seconds;
  status.drafted = round_.drafted();
  status.accepted = round_.accepted();
  status.drafter_calls = instance_.proposal_totals().calls;
  status.drafter_seconds = instance_.proposal_totals().seconds;
  status.cache.hits = cache_hits_;
  status.cache.cached_tokens = cached_tokens_;
  if (cache_ != nullptr) cache_->report(status.cache);
}

void Batcher::end_cancelled() {
  for_each_stream([](Stream& stream) {
    if (!stream.ended && stream.cancelled->load()) stream.end(FinishReason::kCancelled);
  });
}

// Nobody passes the stream whose turn it is, so that short prompts cannot keep a long one from ever finding room.
void Batcher::admit() {
  for (Stream* next = waiting_.next(); next != nullptr && find_lane_for(*next); next = waiting_.next()) {
    Stream& stream = *next;
    try {
      instance_.open_lane(free_lanes_.back());
    } catch (const PluginError& error) {
      stream.end(FinishReason::kFailed, error.what());
      return;
    }
    stream.lane = free_lanes_.back();
    free_lanes_.pop_back();
    if (stream.admission == 0) {
      stream.admitted_at = Stream::Clock::now();
      stream.finish.admitted_ahead = admissions_ - stream.queued_after;
    }
    stream.admission = ++admissions_;
    stream.fed = 0;
    stream.snapshot_points.reset();
    pool_.grow(stream, stream.length());
    running_.push_back(waiting_.take(stream));
  }
}

bool Batcher::find_lane_for(const Stream& stream) {
  while (free_lanes_.empty() || !pool_.can_admit(stream, running_.size())) {
    Stream* victim = waiting_.victim_for(stream, running_);
    if (victim == nullptr) return false;
    evict(*victim);
  }
  return true;
}

// A prompt that has not begun looks again at every step, as one ahead of it may have left a state that they share.
void Batcher::resume_prompts() {
  if (cache_ == nullptr) return;
  const bool all_wait = std::ranges::all_of(running_, [](const auto& stream) { return stream->awaits_disk; });
  cache_->collect(std::chrono::milliseconds(all_wait && !running_.empty() ? 1 : 0));
  for (const auto& stream : running_) {
    if (!stream->ended && uses_cache(*stream) && stream->fed == 0 && stream->prompt_rows_left() > 0) resume(*stream);
  }
}

void Batcher::resume(Stream& stream) {
  try {
    stream.awaits_disk = cache_->fetch(stream.key(), stream.prompt_rows_left());
    if (!stream.awaits_disk) stream.fed = cache_->resume(stream.lane, stream.key(), stream.prompt_rows_left());
  } catch (const std::exception& error) {  // the plugin's, or the allocator's
    stream.end(FinishReason::kFailed, error.what());
  }
  if (stream.fed == 0 || stream.was_evicted) return;
  stream.finish.cached_tokens = stream.fed;
  cached_tokens_ += stream.fed;
  ++cache_hits_;
}

// The oldest prompt and the shortest take turns to go first, so neither kind starves. What is left of the budget goes
// only to prompts that it completes, as a small piece costs nearly as much as a large one.
void Batcher::prefill() {
  chosen_.clear();
  for (const auto& stream : running_) {
    if (stream->prompt_rows_left() > 0 && !stream->awaits_disk && !stream->ended) chosen_.push_back(stream.get());
  }
  if (chosen_.empty() || wait_if_hot()) return;
  uint32_t budget = instance_.plan().max_piece_rows;
  if (chosen_.size() < running_.size()) budget = std::min(budget, kPromptRowsWhileDecoding);
  if (shortest_first_) {
    std::stable_sort(chosen_.begin(), chosen_.end(),
                     [](const Stream* a, const Stream* b) { return a->prompt_rows_left() < b->prompt_rows_left(); });
  }
  shortest_first_ = !shortest_first_;
  for (Stream* stream : chosen_) {
    if (stream->cancelled->load() || (stream != chosen_.front() && stream->prompt_rows_left() > budget)) continue;
    const uint32_t rows = std::min(budget, stream->prompt_rows_left());
    prefill_rows(*stream, rows);
    budget -= rows;
  }
}

// Only the chosen prompts wait; replies under way go on.
bool Batcher::wait_if_hot() {
  const bool is_hot = throttle_.is_hot();
  const auto now = Stream::Clock::now();
  for (Stream* stream : chosen_) {
    stream->finish.heat_wait_seconds += std::chrono::duration<double>(now - stream->held_at.value_or(now)).count();
    stream->held_at = is_hot ? std::optional(now) : std::nullopt;
  }
  if (is_hot && chosen_.size() == running_.size()) ThermalThrottle::pause();
  return is_hot;
}

// In one piece, unless marks cut it.
void Batcher::prefill_rows(Stream& stream, uint32_t rows) {
  if (!stream.snapshot_points) {
    stream.snapshot_points.emplace();
    if (uses_cache(stream)) {
      stream.snapshot_points = choose_snapshot_points(
          {stream.fed, stream.finish.prompt_tokens - 1, cache_->lookahead(), cache_->most_shared(stream.key())},
          stream.request.shared);
    }
  }
  std::vector<uint32_t>& snapshot_points = *stream.snapshot_points;
  try {
    for (const uint32_t end = stream.fed + rows; stream.fed < end;) {
      const uint32_t piece_rows = (snapshot_points.empty() ? end : std::min(end, snapshot_points.front())) - stream.fed;
      instance_.prompt(stream.lane, stream.next_rows(piece_rows),
                       piece_embeddings(stream.request.rows, stream.fed, piece_rows));
      stream.fed += piece_rows;
      prompt_tokens_ += piece_rows;
      if (snapshot_points.empty() || snapshot_points.front() != stream.fed) continue;
      cache_->save(stream.lane, stream.key(), stream.fed);
      snapshot_points.erase(snapshot_points.begin());
    }
  } catch (const std::exception& error) {  // the plugin's, or the allocator's
    stream.end(FinishReason::kFailed, error.what());
  }
}

void Batcher::decode(bool plain) {
  chosen_.clear();
  // By index, since making room shortens the list.
  for (size_t i = 0; i < running_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    Stream& stream = *running_[i];
    if (!stream.ended && stream.prompt_rows_left() == 0 && make_room(stream)) chosen_.push_back(&stream);
  }
  if (chosen_.empty()) return;
  generated_tokens_ += round_.run(chosen_, plain);
  ++rounds_;
}

// Finds a page for the pending token, evicting newer streams if need be. The newest can only wait.
bool Batcher::make_room(Stream& stream) {
  while (pool_.reach(stream) < stream.length()) {
    if (&stream == running_.back().get()) return false;
    evict(*running_.back());
  }
  pool_.grow(stream, stream.length());
  return true;
}

void Batcher::evict(Stream& stream) {
  const auto place = std::ranges::find(running_, &stream, &std::unique_ptr<Stream>::get);
  waiting_.put_back(std::move(*place));
  running_.erase(place);
  leave_lane(stream);
  stream.was_evicted = true;
  ++evictions_;
}

void Batcher::leave_lane(Stream& stream) {
  instance_.close_lane(stream.lane);
  pool_.release(stream);
  free_lanes_.push_back(stream.lane);
}

void Batcher::retire_ended() {
  size_t count = 0;
  for_each_stream([&](const Stream& stream) { count += stream.ended ? 1 : 0; });
  if (count == 0) return;
  const size_t first = finished_.size();
  finished_.reserve(first + count);
  for (auto& stream : running_) {
    if (!stream->ended) continue;
    leave_lane(*stream);
    waiting_.finish(*stream);
    finished_.push_back(std::move(stream));
  }
  std::erase(running_, nullptr);
  waiting_.move_ended(finished_);
  for (const auto& stream : std::span(finished_).subspan(first)) wrap_up(*stream);
}

void Batcher::wrap_up(Stream& stream) {
  LaneRequest& request = stream.request;
  const FinishReason reason = stream.finish.reason;
  try {
    stream.finish.tokens.assign(stream.tokens.begin() + stream.finish.prompt_tokens, stream.tokens.end());
    if (idle_prefiller_ && request.use_cache && request.next_prompt && reason != FinishReason::kCancelled &&
        reason != FinishReason::kFailed) {
      idle_prefiller_->add(std::move(stream.tokens), std::move(request.rows), request.cache_scope,
                           std::move(request.next_prompt));
    }
  } catch (const std::bad_alloc& error) {
    stream.end(FinishReason::kFailed, error.what());
  }
}

}  // namespace tf::core
