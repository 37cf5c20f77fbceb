#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/plugins/language_instance.h"
#include "core/serving/cache/prompt_cache.h"
#include "core/serving/lanes/fair_queue.h"
#include "core/serving/lanes/idle_prefiller.h"
#include "core/serving/lanes/page_pool.h"
#include "core/serving/lanes/prefiller.h"
#include "core/serving/lanes/resumer.h"
#include "core/serving/lanes/round.h"
#include "core/serving/lanes/stream.h"
#include "core/serving/lanes/thermal_throttle.h"

namespace tf::core {

// Continuous batching: admits requests to lanes, and chooses the next pass. It has no thread of its own.
//
// The stream that has had its lane the longest is never evicted. The pool holds a whole context, so that one always
// advances and nothing deadlocks.
//
// An allocation that fails in a stream's own work fails that stream. Any other is thrown, and the call may be repeated.
class Batcher {
 public:
  // The drafter and the cache may be null. `pool_tokens` uses only that much of the KV pool, and must hold any one
  // request.
  Batcher(LanguageInstance& instance, std::vector<int32_t> eos_tokens, Drafter* drafter, PromptCache* cache = nullptr,
          std::optional<uint64_t> pool_tokens = std::nullopt);

  // The stream's request has passed check_request. If this throws, the caller still has the stream.
  void add(std::unique_ptr<Stream>&& stream);
  bool idle() const { return running_.empty() && waiting_.empty(); }

  // Admits the waiting streams that fit, and runs a pass. A round follows if the pass had none, or if a first token
  // should not wait for the next.
  void step();
  // Work for the prompt cache that waits until no request is open. Each call is short, and delays no later step.
  bool has_idle_work() const;
  void do_idle_work();
  void end_all(FinishReason reason, const std::string& error = {});
  // The streams that have ended, and left their lanes, since the last call. Their on_finish is the caller's to run.
  std::vector<std::unique_ptr<Stream>> take_finished();
  bool has_finished() const { return !finished_.empty(); }

  // For a swap, between two steps.
  Streams running() const { return running_; }
  // Frees the lane that idle work may hold.
  void leave_idle_work();
  // One round without drafts, for the streams that have finished their prefill.
  void step_plainly();
  void evict_all();
  // Evicts all, and gives up those that have begun, with the rest of their groups, since those may share a guide.
  std::vector<std::unique_ptr<Stream>> take_begun();
  // Streams that have had rows neither resume a kept state nor leave one from now on.
  void stop_caching_begun_streams();
  // After a swap has changed the instance. If the new one counts KV pages differently, no stream may be running.
  void rebind(Drafter* drafter, PromptCache* cache);

  // Fills in all but the plugin's counters.
  void report(EngineStatus& status) const;

 private:
  template <typename Visit>
  void for_each_stream(Visit visit) {
    for (const std::unique_ptr<Stream>& stream : running_) visit(*stream);
    waiting_.for_each(visit);
  }
  void end_cancelled();
  void admit();
  bool find_lane_for(const Stream& stream);
  // Returns whether a round should follow at once.
  bool prefill();
  bool wait_if_hot();
  void decode(bool plain) { run({}, prepare_round(plain)); }
  Windows prepare_round(bool plain);
  void run(Pieces pieces, Windows windows);
  bool make_room(Stream& stream);
  void evict(Stream& stream);
  void leave_lane(Stream& stream);
  void retire_ended();
  void wrap_up(Stream& stream);

  LanguageInstance& instance_;
  PromptCache* cache_;
  std::optional<IdlePrefiller> idle_prefiller_;
  ThermalThrottle throttle_;
  PagePool pool_;
  Resumer resumer_;
  Prefiller prefiller_;
  RoundRunner round_;
  std::vector<uint32_t> free_lanes_;
  std::vector<std::unique_ptr<Stream>> running_;  // in the order of their admission
  FairQueue waiting_;
  std::vector<std::unique_ptr<Stream>> finished_;
  std::vector<Stream*> chosen_;  // scratch

  uint64_t admissions_ = 0;
  uint64_t rounds_ = 0;
  uint64_t generated_tokens_ = 0;
  uint64_t evictions_ = 0;
};

}  // namespace tf::core
