#include "core/models/language/engine_swap.h"

#include <utility>

#include "core/models/language/lane_mover.h"
#include "core/models/language/load.h"
#include "core/models/language/load_cache.h"
#include "core/models/language/warm_up.h"
#include "core/serving/drafting/adaptive_drafter.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

// Runs on the caller's thread, and sends each step to the thread of the instance that it touches.
class EngineSwap {
 public:
  EngineSwap(Scheduler& scheduler, const ModelPlan& from, const ModelPlan& to, const ModelOptions& options)
      : scheduler_(scheduler), from_(from), to_(to), options_(options) {}
  ~EngineSwap() {
    standby_thread_->call([this] { standby_.reset(); });
  }

  SwapOutcome run() {
    try {
      load_standby();
    } catch (const PluginError& error) {
      if (error.status() != TF_OUT_OF_MEMORY) throw;
      log_info("the two builds do not fit together, so requests will wait: {}", error.what());
      outcome_.unloaded_first = true;
    }
    outcome_.pause_seconds = scheduler_.interrupt([this](Scheduler::Stage& stage) { cross(stage); });
    return outcome_;
  }

 private:
  void load_standby() {
    standby_thread_->call([this] {
      WarmBuild build = load_warm(to_, scheduler_.lineage());
      standby_ = std::move(build.instance);
      outcome_.reused_bytes = build.reused_bytes;
      new_traits_.emplace(*standby_);
      new_identity_ = state_identity(*standby_, to_);
    });
  }

  void cross(Scheduler::Stage& stage) {
    LanguageInstance& instance = *stage.engine->instance;
    stage.thread->call([&] {
      stage.batcher->leave_idle_work();
      old_traits_.emplace(instance);
      old_identity_ = state_identity(instance, from_);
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
      SharedBuffers shared = instance.lease().share_weights();
      instance.unload("no build is loaded");
      return shared;
    });
    try {
      load_with_or_without(weights, [this] { load_standby(); });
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

  // If the old build fails too, the model is lost, and says so.
  template <typename Prepare>
  void take_lanes_back(Scheduler::Stage& stage, const Prepare& prepare) {
    LanguageInstance& instance = *stage.engine->instance;
    try {
      prepare();
      mover_.reopen(*stage.batcher, instance);
    } catch (const std::exception& error) {
      instance.unload(fmt::format("the old build could not go on after a failed swap: {}", error.what()));
      log_line(LogLevel::kError, instance.fault());
    }
  }

  // From here on the standby is the old build.
  void take_stage(Scheduler::Stage& stage) {
    stage.engine->instance->exchange(*standby_);
    std::swap(stage.thread, standby_thread_);
  }

  // Updates everything that depends on the instance for its new build. The swap can no longer be undone.
  void refit(Scheduler::Stage& stage) const {
    Engine& engine = *stage.engine;
    if (engine.drafter) engine.drafter = std::make_unique<AdaptiveDrafter>(*engine.instance);
    if (new_identity_ != old_identity_) {
      stage.batcher->stop_caching_begun_streams();
      renew_cache(engine.cache, *engine.instance, to_, options_);
    }
    stage.batcher->rebind(engine.drafter.get(), engine.cache.get());
  }

  Scheduler& scheduler_;
  const ModelPlan& from_;
  const ModelPlan& to_;
  const ModelOptions& options_;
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

SwapOutcome swap_engine(Scheduler& scheduler, const ModelPlan& from, const ModelPlan& to, const ModelOptions& options) {
  return EngineSwap(scheduler, from, to, options).run();
}

}  // namespace tf::core
