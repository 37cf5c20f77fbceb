#include "core/serving/lanes/batcher.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace tf::core {

Batcher::Batcher(LanguageInstance& instance, std::vector<int32_t> eos_tokens, Drafter* drafter, PromptCache* cache,
                 std::optional<uint64_t> pool_tokens)
    : instance_(instance),
      cache_(cache),
      pool_(instance.plan(), instance.config(), pool_tokens),
      resumer_(instance),
      prefiller_(instance),
      round_(instance, pool_, std::move(eos_tokens), drafter),
      free_lanes_(instance.config().lanes) {
  std::iota(free_lanes_.rbegin(), free_lanes_.rend(), 0);
  running_.reserve(free_lanes_.size());
  if (cache != nullptr) idle_prefiller_.emplace(instance, *cache);
}

void Batcher::add(std::unique_ptr<Stream>&& stream) {
  const std::optional<uint32_t> max_tokens = stream->request.max_tokens;
  stream->max_length = max_tokens ? stream->finish.prompt_tokens + *max_tokens : instance_.config().context;
  stream->end_if_only_scored();
  stream->queued_after = admissions_;
  waiting_.add(std::move(stream));
}

void Batcher::step() {
  leave_idle_work();
  end_cancelled();
  retire_ended();
  admit();
  if (cache_ != nullptr) resumer_.resume(running_, *cache_);
  if (prefill()) {
    end_cancelled();
    retire_ended();
    decode(false);
  }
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

std::vector<std::unique_ptr<Stream>> Batcher::take_begun() {
  retire_ended();
  evict_all();
  std::set<uint64_t> groups;
  for_each_stream([&](const Stream& stream) {
    if (stream.has_begun() && stream.request.group != 0) groups.insert(stream.request.group);
  });
  std::vector<std::unique_ptr<Stream>> taken;
  taken.reserve(waiting_.size());
  waiting_.move_out(taken,
                    [&](const Stream& stream) { return stream.has_begun() || groups.contains(stream.request.group); });
  return taken;
}

void Batcher::stop_caching_begun_streams() {
  for_each_stream([](Stream& stream) {
    stream.forget_cache_plans();
    if (stream.fed > 0 || stream.was_evicted) stream.request.use_cache = false;
  });
}

void Batcher::rebind(Drafter* drafter, PromptCache* cache) {
  round_.set_drafter(drafter);
  for (size_t i = running_.size(); i-- > 0 && !instance_.has(TF_GENERATE_LOGPROBS);) {
    if (running_[i]->scores_in_pieces && running_[i]->lacks_scores()) evict(*running_[i]);
  }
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
  status.prompt_tokens = prefiller_.rows_read();
  status.generated_tokens = generated_tokens_;
  status.evictions = evictions_;
  status.round_seconds = instance_.round_totals().seconds;
  status.drafted = round_.drafted();
  status.accepted = round_.accepted();
  status.drafter_calls = instance_.proposal_totals().calls;
  status.drafter_seconds = instance_.proposal_totals().seconds;
  status.cache.hits = resumer_.hits();
  status.cache.cached_tokens = resumer_.cached_tokens();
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
      if (stream.restore) stream.fed = std::exchange(stream.restore, nullptr)(instance_, free_lanes_.back());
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
    stream.scores_in_pieces = instance_.has(TF_GENERATE_LOGPROBS);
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

bool Batcher::prefill() {
  if (std::ranges::none_of(running_, &Stream::can_prefill) || wait_if_hot()) return true;
  if (!instance_.has_passes()) {
    // One at a time, so that a piece that fails costs only its own stream.
    const auto decoders = static_cast<uint32_t>(std::ranges::count_if(running_, &Stream::decodes));
    for (const tf_piece* piece : prefiller_.choose(running_, waiting_, decoders, cache_)) run({&piece, 1}, {});
    return true;
  }
  const Windows windows = prepare_round(false);
  run(prefiller_.choose(running_, waiting_, round_.rows(), cache_), windows);

  // A first token that is the whole reply does not wait for more pieces, and nor does any when there are none.
  const bool more_pieces = std::ranges::any_of(running_, [](const auto& each) { return each->prompt_rows_left() > 0; });
  return std::ranges::any_of(running_, [&](const auto& stream) {
    const bool is_first = stream->decodes() && stream->length() == stream->finish.prompt_tokens;
    return is_first && (!more_pieces || stream->length() + 1 == stream->max_length);
  });
}

// Only prompts wait; replies under way go on.
bool Batcher::wait_if_hot() {
  const bool is_hot = throttle_.is_hot();
  const auto now = Stream::Clock::now();
  for (const auto& stream : running_) {
    if (stream->prompt_rows_left() == 0) continue;
    stream->finish.heat_wait_seconds += std::chrono::duration<double>(now - stream->held_at.value_or(now)).count();
    stream->held_at = is_hot ? std::optional(now) : std::nullopt;
  }
  if (is_hot && std::ranges::none_of(running_, &Stream::decodes)) ThermalThrottle::pause();
  return is_hot;
}

Windows Batcher::prepare_round(bool plain) {
  chosen_.clear();
  // By index, since making room shortens the list.
  for (size_t i = 0; i < running_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    Stream& stream = *running_[i];
    if (stream.decodes() && make_room(stream)) chosen_.push_back(&stream);
  }
  return round_.prepare(chosen_, plain);
}

void Batcher::run(Pieces pieces, Windows windows) {
  if (pieces.empty() && windows.empty()) return;
  double seconds = 0;
  try {
    seconds = instance_.run_pass(pieces, windows);
  } catch (const PluginError& error) {
    prefiller_.fail(pieces, error.what());
    if (!windows.empty()) round_.fail(error.what());
    return;
  }
  prefiller_.pass_took(pieces, windows.empty() ? 0 : round_.rows(), seconds);
  // Tokens first, as saving a state takes time.
  if (!windows.empty()) {
    generated_tokens_ += round_.finish(pieces.empty() ? std::optional(seconds) : std::nullopt);
    ++rounds_;
  }
  prefiller_.finish(pieces, cache_);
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
  stream.rewind();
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
  waiting_.move_out(finished_, &Stream::ended);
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
