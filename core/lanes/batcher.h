#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/cache/prompt_cache.h"
#include "core/lanes/generator.h"
#include "core/lanes/heat_gate.h"
#include "core/lanes/idle_reader.h"
#include "core/lanes/page_pool.h"
#include "core/lanes/round.h"
#include "core/lanes/stream.h"

namespace tf::core {

// Decides who has a lane and what the plugin does next. It has no thread of its own.
//
// Every running stream is older than every waiting one, and only the newest is evicted. The pool holds a whole
// context, so the oldest always advances and nothing deadlocks.
class Batcher {
 public:
  // The drafter and the cache may be null. `pool_tokens` uses only that much of the KV pool, and must hold any one
  // request.
  Batcher(Generator& generator, std::vector<int32_t> eos_tokens, Drafter* drafter, PromptCache* cache = nullptr,
          std::optional<uint64_t> pool_tokens = std::nullopt);

  // Its request has passed check_request.
  void add(std::unique_ptr<Stream> stream);
  bool idle() const { return running_.empty() && waiting_.empty(); }

  // Admits who fits, reads a few prompt pieces, and runs one round.
  void step();
  // Work for the cache that can wait until the batcher is idle. One chore is short, and none delays a later step.
  bool has_chores() const;
  void do_chore();
  void end_all(FinishReason reason, const std::string& error = {});
  // The streams that have ended, and left their lanes, since the last call. Their on_finish is the caller's to run.
  std::vector<std::unique_ptr<Stream>> take_finished();

  // For a swap, between two steps.
  std::span<const std::unique_ptr<Stream>> running() const { return running_; }
  // Frees the lane that a chore may hold.
  void leave_chores();
  // One round, of one row for each stream that has read its prompt.
  void step_plainly();
  void evict_all();
  // Streams that have had rows neither resume a kept state nor leave one from now on.
  void stop_caching_begun_streams();
  // The generator has another instance. If that counts pages otherwise, no stream is running.
  void rebind(Drafter* drafter, PromptCache* cache);

  // All but the plugin's counters.
  void report(EngineStatus& status) const;

 private:
  void end_cancelled();
  void admit();
  void resume_prompts();
  void resume(Stream& stream);
  void read_prompts();
  bool hold_for_heat();
  void read_rows(Stream& stream, uint32_t rows);
  bool uses_cache(const Stream& stream) const { return cache_ != nullptr && stream.request.use_cache; }
  void decode(bool plain);
  bool make_room(Stream& stream);
  void evict_newest();
  void leave_lane(Stream& stream);
  void retire_ended();

  Generator& generator_;
  PromptCache* cache_;
  std::optional<IdleReader> idle_reader_;
  HeatGate heat_;
  PagePool pool_;
  RoundRunner round_;
  std::vector<uint32_t> free_lanes_;
  // Both oldest first.
  std::vector<std::unique_ptr<Stream>> running_;
  std::deque<std::unique_ptr<Stream>> waiting_;
  std::vector<std::unique_ptr<Stream>> finished_;
  std::vector<Stream*> chosen_;  // scratch
  bool shortest_first_ = false;

  uint64_t admissions_ = 0;
  uint64_t cache_hits_ = 0;
  uint64_t cached_tokens_ = 0;
  uint64_t rounds_ = 0;
  uint64_t prompt_tokens_ = 0;
  uint64_t generated_tokens_ = 0;
  uint64_t evictions_ = 0;
};

}  // namespace tf::core
