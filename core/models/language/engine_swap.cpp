#include "core/models/language/engine_swap.h"

#include <utility>

#include "core/models/language/lane_mover.h"
#include "core/models/language/load.h"
#include "core/models/language/load_cache.h"
#include "core/models/language/probe.h"
#include "core/serving/drafting/adaptive_drafter.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

// The builds turned out to differ when the old one had already been unloaded.
struct OtherBits : std::exception {};

// Runs on the caller's thread, and sends each step to the thread of the instance that it touches.
class EngineSwap {
 public:
  EngineSwap(Schedulers& schedulers, const ModelPlan& from, const ModelPlan& to, ModelOptions options,
             bool is_immediate)
      : schedulers_(schedulers),
        scheduler_(schedulers.main()),
        from_(from),
        to_(to),
        options_(std::move(options)),
        is_immediate_(is_immediate) {}
  ~EngineSwap() {
    schedulers_.release();
    standby_thread_->call([this] { standby_.reset(); });
  }

  SwapOutcome run() {
    try {
      load_beside();
    } catch (const PluginError& error) {
      if (error.status() != TF_OUT_OF_MEMORY) throw;
      log_info("the two builds do not fit together, so requests will wait: {}", error.what());
      outcome_.unloaded_first = true;
    }
    set_rehearsing(false);
    if (!outcome_.unloaded_first && keeps_replies()) make_room_for_replies();
    try {
      pause_and_cross();
    } catch (const OtherBits&) {
      wait_for_replies();
      pause_and_cross();
    }
    return outcome_;
  }

 private:
  bool keeps_replies() const { return !is_immediate_ && !outcome_.probe.has_equal_bits; }

  // An old build that fails is no reason to keep it.
  template <typename Run>
  void probe_old(const Run& run) {
    try {
      old_probe_ = run();
    } catch (const PluginError& error) {
      if (error.status() == TF_OUT_OF_MEMORY) throw;
      log_warning("the old build fails its probe: {}", error.what());
    }
  }

  void load_beside() {
    TaskThread().call([this] { probe_old([this] { return rehearse(from_).probe; }); });
    standby_thread_->call([this] {
      const Rehearsal rehearsal = rehearse(to_);
      stand_by(create_instance(to_, scheduler_.lineage()), rehearsal.probe);
      outcome_.reused_bytes = rehearsal.reused_bytes;
    });
  }

  // No other instance has the lanes, so the probe can run in one.
  void load_alone() {
    standby_thread_->call([this] {
      std::unique_ptr<LanguageInstance> instance = create_instance(to_, scheduler_.lineage());
      const Probe probe = run_probe(*instance, to_.target);
      outcome_.reused_bytes = instance->lease().reused_bytes();
      stand_by(std::move(instance), probe);
    });
  }

  void stand_by(std::unique_ptr<LanguageInstance> instance, const Probe& probe) {
    standby_ = std::move(instance);
    outcome_.probe = compare(old_probe_, probe);
    new_traits_.emplace(*standby_);
    new_identity_ = state_identity(*standby_, to_);
  }

  void make_room_for_replies() {
    schedulers_.hold();
    const EngineStatus status = scheduler_.status();
    if (status.active + status.queued == 0) return;
    try {
      annex_ = schedulers_.open_annex(from_, status.active + status.queued, status.pool_tokens_used);
    } catch (const PluginError& error) {
      log_info("the old build cannot serve beside the new: {}", error.what());
      wait_for_replies();
    }
  }

  void wait_for_replies() {
    log_info("the new build gives other bits, so new requests wait until the replies under way have ended");
    schedulers_.hold();
    wait_until_idle(scheduler_, {});
  }

  void pause_and_cross() {
    outcome_.pause_seconds = scheduler_.interrupt([this](Scheduler::Stage& stage) { cross(stage); });
  }

  void cross(Scheduler::Stage& stage) {
    LanguageInstance& instance = *stage.engine->instance;
    stage.thread->call([&] {
      stage.batcher->leave_idle_work();
      old_traits_.emplace(instance);
      old_identity_ = state_identity(instance, from_);
      if (annex_) keep_replies(stage);
    });
    outcome_.lanes = static_cast<uint32_t>(stage.batcher->running().size());
    if (outcome_.unloaded_first) {
      unload_then_move(stage);
    } else if (!move_in_place(stage)) {
      move_beside(stage);
    }
    take_stage(stage);
    stage.thread->call([&] { refit(stage); });
  }

  void keep_replies(Scheduler::Stage& stage) {
    mover_.save(*stage.batcher, *stage.engine->instance, *old_traits_);
    std::vector<std::unique_ptr<Stream>> streams = mover_.take_begun(*stage.batcher);
    for (const auto& stream : streams) outcome_.kept.push_back(stream->request.id);
    schedulers_.finish_in(std::move(annex_), std::move(streams));
  }

  bool move_in_place(Scheduler::Stage& stage) {
    if (!new_traits_->shares_lanes_with(*old_traits_)) return false;
    try {
      const std::string books = stage.thread->call([&] { return stage.engine->instance->hand_over(); });
      standby_thread_->call([&] { standby_->take_over(books); });
    } catch (const PluginError& error) {
      if (!standby_->fault().empty()) throw;
      log_warning("the lanes cannot be moved in place: {}", error.what());
      return false;
    }
    outcome_.way = SwapWay::kInPlace;
    return true;
  }

  void move_beside(Scheduler::Stage& stage) {
    LanguageInstance& instance = *stage.engine->instance;
    if (new_traits_->reads_snapshots_of(*old_traits_)) {
      stage.thread->call([&] { mover_.save(*stage.batcher, instance, *old_traits_); });
    }
    try {
      move_to_standby(stage);
    } catch (const PluginError&) {
      // The new build may have written to buffers that the two share.
      stage.thread->call([&] {
        for (const auto& stream : stage.batcher->running()) instance.close_lane(stream->lane);
        take_lanes_back(stage, [] {});
      });
      throw;
    }
  }

  void unload_then_move(Scheduler::Stage& stage) {
    LanguageInstance& instance = *stage.engine->instance;
    SharedBuffers weights = stage.thread->call([&] {
      mover_.save(*stage.batcher, instance, *old_traits_);
      for (const auto& stream : stage.batcher->running()) instance.close_lane(stream->lane);
      try {
        probe_old([&] { return run_probe(instance, from_.target); });
      } catch (const PluginError&) {
        old_probe_.reset();
      }
      SharedBuffers shared = instance.lease().share_weights();
      instance.unload("no build is loaded");
      return shared;
    });
    try {
      load_with_or_without(weights, [this] { load_alone(); });
      if (keeps_replies() && !stage.batcher->idle()) throw OtherBits();
      move_to_standby(stage);
    } catch (const std::exception&) {
      standby_thread_->call([this] { standby_.reset(); });
      stage.thread->call(
          [&] { take_lanes_back(stage, [&] { instance.exchange(*create_instance(from_, scheduler_.lineage())); }); });
      throw;
    }
  }

  void move_to_standby(Scheduler::Stage& stage) {
    const bool by_snapshot = new_traits_->reads_snapshots_of(*old_traits_);
    outcome_.way = SwapWay::kReplay;
    if (!new_traits_->counts_pages_as(*old_traits_)) {
      stage.thread->call([&] { stage.batcher->evict_all(); });
    } else if (by_snapshot) {
      outcome_.way = standby_thread_->call([&] { return mover_.reopen(*stage.batcher, *standby_); });
    } else {
      standby_thread_->call([&] { LaneMover().reopen(*stage.batcher, *standby_); });
    }
  }

  // If the old build fails too, only a new worker can go on.
  template <typename Prepare>
  void take_lanes_back(Scheduler::Stage& stage, const Prepare& prepare) {
    LanguageInstance& instance = *stage.engine->instance;
    try {
      prepare();
      mover_.reopen(*stage.batcher, instance);
    } catch (const std::exception& error) {
      const std::string fault = fmt::format("the old build could not go on after a failed swap: {}", error.what());
      end_worker(fault, false);
      instance.unload(fault);
    }
  }

  // From here on the standby is the old build.
  void take_stage(Scheduler::Stage& stage) {
    stage.engine->instance->exchange(*standby_);
    std::swap(stage.thread, standby_thread_);
  }

  // Updates everything that depends on the instance for its new build. The swap can no longer be undone.
  void refit(Scheduler::Stage& stage) {
    Engine& engine = *stage.engine;
    if (engine.drafter) engine.drafter = std::make_unique<AdaptiveDrafter>(*engine.instance);
    if (new_identity_ == old_identity_ && !outcome_.probe.has_equal_bits && engine.cache) {
      log_warning("the new build pins the old one's numerics id but gives other bits, so no kept state is used");
      options_.cache.folder.clear();
    }
    if (new_identity_ != old_identity_ || !outcome_.probe.has_equal_bits) {
      stage.batcher->stop_caching_begun_streams();
      renew_cache(engine.cache, *engine.instance, to_, options_);
    }
    stage.batcher->rebind(engine.drafter.get(), engine.cache.get());
  }

  Schedulers& schedulers_;
  Scheduler& scheduler_;
  const ModelPlan& from_;
  const ModelPlan& to_;
  ModelOptions options_;
  const bool is_immediate_;
  std::optional<Probe> old_probe_;
  std::unique_ptr<Annex> annex_;
  std::unique_ptr<TaskThread> standby_thread_ = std::make_unique<TaskThread>();
  std::unique_ptr<LanguageInstance> standby_;
  std::optional<LaneTraits> old_traits_;
  std::optional<LaneTraits> new_traits_;
  std::string old_identity_;
  std::string new_identity_;
  LaneMover mover_;
  SwapOutcome outcome_;
};

}  // namespace

SwapOutcome swap_engine(Schedulers& schedulers, const ModelPlan& from, const ModelPlan& to, const ModelOptions& options,
                        bool is_immediate) {
  return EngineSwap(schedulers, from, to, options, is_immediate).run();
}

}  // namespace tf::core
