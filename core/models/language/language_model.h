#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/checkpoint/generation_defaults.h"
#include "core/models/plan/model_plan.h"
#include "core/models/swappable.h"
#include "core/serving/request.h"

namespace tf::core {

class ChatTemplate;
class Scheduler;
struct MediaEncoder;
class Tokenizer;

// A loaded language model with its tokenizer and chat template. Every method may be called from any thread.
class LanguageModel final : public Swappable {
 public:
  // Plans and loads, showing progress; returns when the model can serve. Throws InputError for a fault in the files
  // or options. The registry need not outlive the model.
  LanguageModel(const PluginRegistry& registry, const ModelOptions& options);
  // Finishes every open request as cancelled, then unloads. Not to be run from a request's callback.
  ~LanguageModel() override;

  const std::string& name() const { return name_; }
  uint32_t context() const { return context_; }
  // A copy, since a swap changes it.
  ModelPlan plan() const;

  const Tokenizer& tokenizer() const { return *tokenizer_; }
  bool has_chat_template() const { return chat_template_ != nullptr; }
  // Throws InputError saying why, if the model has no usable one.
  const ChatTemplate& chat_template() const;

  // Null if the model serves text only, and then the plan says why.
  MediaEncoder* media_encoder() const { return media_encoder_.get(); }

  // From generation_config.json; the seed is 0.
  const GenerationDefaults& defaults() const { return defaults_; }
  const std::vector<int32_t>& eos_tokens() const { return eos_tokens_; }

  // check_request, with this model's limits.
  void check(const LaneRequest& request) const;
  // Checks, then queues. If it throws, no callback runs.
  RequestHandle submit(LaneRequest request);

  EngineStatus status() const;

  PluginUse plugin_use() const override;
  std::shared_ptr<const Plugin> plugin() const override { return plan().plugin; }
  SwapOutcome swap_to(std::shared_ptr<const Plugin> plugin) override;

 private:
  const ModelOptions options_;
  mutable std::mutex mutex_;  // guards the plan, once the model serves
  ModelPlan plan_;
  const std::string name_ = plan_.name;
  const uint32_t vocab_size_ = plan_.needs.vocab_size;
  uint32_t context_ = 0;
  std::unique_ptr<const Tokenizer> tokenizer_;
  std::unique_ptr<const ChatTemplate> chat_template_;
  std::string no_chat_reason_;
  GenerationDefaults defaults_;
  std::vector<int32_t> eos_tokens_;
  std::unique_ptr<MediaEncoder> media_encoder_;
  std::unique_ptr<Scheduler> scheduler_;
};

}  // namespace tf::core
