#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "core/models/language/language_model.h"
#include "core/models/swappable.h"

namespace tf::core {

class Schedulers;
class Tower;

// A loaded language model, with its vision tower. Every method may be called from any thread.
class LanguageEngine final : public Swappable {
 public:
  // Plans and loads, showing progress; returns when the model can serve. Throws InputError for a fault in the files
  // or options. The registry need not outlive it. Without `text`, the files are read. See Scheduler for `after_step`.
  LanguageEngine(const PluginRegistry& registry, const ModelOptions& options,
                 const std::shared_ptr<const ModelText>& text = nullptr, std::function<void()> after_step = {});
  // Finishes every open request as cancelled, then unloads. Not to be run from a request's callback.
  ~LanguageEngine() override;

  const LanguageModel& model() const { return model_; }
  // What was read, for the first to ask.
  std::shared_ptr<const ModelText> take_text() { return std::move(text_); }
  // Copies, since a swap changes them.
  ModelPlan plan() const;
  LanguageSummary summary() const;
  // Null if the model serves text only.
  Tower* tower() const { return tower_.get(); }

  // The requests have passed the model's `check`. An `older` build, which began their replies, is loaded for them; if
  // that throws, no callback runs.
  std::vector<RequestHandle> submit(std::vector<LaneRequest> requests, std::shared_ptr<const Plugin> older = nullptr);
  EngineStatus status() const;

  PluginUse plugin_use() const override;
  std::shared_ptr<const Plugin> plugin() const override { return plan().plugin; }
  SwapOutcome swap_to(std::shared_ptr<const Plugin> plugin, bool is_immediate) override;

 private:
  void load_tower();

  const ModelOptions options_;
  mutable std::mutex mutex_;  // guards the plan, once the model serves
  ModelPlan plan_;
  std::shared_ptr<const ModelText> text_;
  std::unique_ptr<Tower> tower_;
  const LanguageModel model_;
  std::unique_ptr<Schedulers> schedulers_;
};

}  // namespace tf::core
