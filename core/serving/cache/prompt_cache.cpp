#include "core/serving/cache/prompt_cache.h"

#include <algorithm>
#include <utility>

#include "core/util/log.h"

namespace tf::core {
namespace {

// Until a longer one is saved, memory is made ready for prompts of this length.
constexpr uint32_t kUsualPosition = 8192;
// Fewer rows than this are read sooner than a file is.
constexpr uint32_t kLeastDiskGain = 256;

}  // namespace

PromptCache::PromptCache(LanguageInstance& instance, const CacheSetup& setup)
    : instance_(instance),
      lookahead_(setup.lookahead),
      pool_(setup.device, setup.placement),
      usual_blocks_(pool_.blocks_for(instance.measure(std::min(kUsualPosition, instance.config().context - 1)))),
      disk_(setup.disk ? std::make_unique<DiskStore>(*setup.disk) : nullptr) {}

uint32_t PromptCache::longest(std::span<const int32_t> prompt, uint32_t limit) const {
  const auto found = find(prompt, limit);
  return found == states_.end() ? 0 : (*found)->key().position;
}

uint32_t PromptCache::most_shared(std::span<const int32_t> prompt) const {
  ptrdiff_t most = 0;
  for (const auto& state : states_) {
    most = std::max(most, std::ranges::mismatch(prompt, state->key().tokens).in1 - prompt.begin());
  }
  return static_cast<uint32_t>(most);
}

uint32_t PromptCache::resume(uint32_t lane, std::span<const int32_t> prompt, uint32_t limit) {
  for (auto found = find(prompt, limit); found != states_.end(); found = find(prompt, limit)) {
    const StateKey& key = (*found)->key();
    try {
      instance_.restore(lane, key.position, (*found)->abi());
      states_.splice(states_.end(), states_, found);
      if (disk_ && !disk_->touch(key)) disk_->write_later(*found);
      return key.position;
    } catch (const PluginError& error) {
      if (error.status() == TF_DEVICE_FAULT) throw;
      log_warning("dropping a kept state of {} tokens: {}", key.position, error.what());
    }
    if (disk_) disk_->forget(key);
    states_.erase(found);
    instance_.close_lane(lane);
    instance_.open_lane(lane);
  }
  return 0;
}

bool PromptCache::can_hold(uint32_t position) const {
  return pool_.blocks_for(instance_.measure(position)) <= pool_.capacity();
}

void PromptCache::save(uint32_t lane, std::span<const int32_t> prompt, uint32_t position) {
  if (longest(prompt, position) == position) return;
  const auto tokens = prompt.first(position + lookahead_);
  try {
    const std::shared_ptr<const State> state = allocate({position, {tokens.begin(), tokens.end()}});
    if (!state) return;
    instance_.save(lane, state->abi());
    states_.push_back(state);
    ++saves_;
    if (disk_) disk_->write_later(state);
  } catch (const std::exception& error) {  // the plugin's, or the allocator's
    log_warning("a state of {} tokens could not be kept: {}", position, error.what());
  }
}

bool PromptCache::fetch(std::span<const int32_t> prompt, uint32_t limit) {
  if (!disk_) return false;
  std::optional<StateKey> key = disk_->find(prompt, limit);
  if (!key || key->position + lookahead_ != key->tokens.size()) return false;
  const uint32_t in_memory = longest(prompt, limit);
  if (in_memory > 0 && key->position < in_memory + kLeastDiskGain) return false;
  if (fetching_.valid()) return true;
  std::shared_ptr<const State> state = allocate(std::move(*key));
  if (!state) return false;
  fetching_ = std::async(std::launch::async, [this, state = std::move(state)]() mutable {
    return disk_->read(*state) ? std::move(state) : std::shared_ptr<const State>();
  });
  return true;
}

void PromptCache::collect(std::chrono::milliseconds patience) {
  if (!fetching_.valid() || fetching_.wait_for(patience) != std::future_status::ready) return;
  if (std::shared_ptr<const State> state = fetching_.get()) {
    states_.push_back(std::move(state));
    ++disk_reads_;
  }
}

bool PromptCache::wants_memory(uint32_t saves) const {
  return pool_.can_grow() && pool_.free_blocks() < saves * usual_blocks_;
}

void PromptCache::start_over(uint32_t lookahead, const std::optional<DiskSetup>& disk) {
  if (fetching_.valid()) fetching_.get();
  states_.clear();
  disk_.reset();
  if (disk) disk_ = std::make_unique<DiskStore>(*disk);
  lookahead_ = lookahead;
}

void PromptCache::report(CacheStatus& status) const {
  status.states = states_.size();
  status.bytes = pool_.used_blocks() * pool_.block_bytes();
  status.saves = saves_;
  status.evictions = evictions_;
  status.disk_reads = disk_reads_;
  status.disk_writes = disk_ ? disk_->writes() : 0;
}

PromptCache::States::const_iterator PromptCache::find(std::span<const int32_t> prompt, uint32_t limit) const {
  auto best = states_.end();
  for (auto state = states_.begin(); state != states_.end(); ++state) {
    const StateKey& key = (*state)->key();
    if ((best == states_.end() || key.position > (*best)->key().position) && key.serves(prompt, limit)) best = state;
  }
  return best;
}

std::shared_ptr<const State> PromptCache::allocate(StateKey key) {
  const uint64_t bytes = instance_.measure(key.position);
  const uint64_t blocks = pool_.blocks_for(bytes);
  while (pool_.free_blocks() < blocks && blocks <= pool_.capacity() && pool_.can_grow()) pool_.grow();

  // Nothing is evicted for a state that will not fit anyway.
  uint64_t within_reach = pool_.free_blocks();
  for (const auto& state : states_) within_reach += state.use_count() == 1 ? state->block_count() : 0;
  if (within_reach < blocks) return nullptr;
  while (pool_.free_blocks() < blocks || states_.size() >= kMostStates) {
    if (!evict_one()) return nullptr;
  }
  usual_blocks_ = std::max(usual_blocks_, blocks);
  return std::make_shared<const State>(std::move(key), bytes, pool_);
}

// A state that is being written to disk has a second owner.
bool PromptCache::evict_one() {
  const auto unused = std::ranges::find_if(states_, [](const auto& state) { return state.use_count() == 1; });
  if (unused == states_.end()) return false;
  states_.erase(unused);
  ++evictions_;
  return true;
}

}  // namespace tf::core
