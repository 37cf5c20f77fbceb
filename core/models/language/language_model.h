#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/models/language/model_text.h"
#include "core/models/plan/summary.h"
#include "core/serving/request.h"

namespace tf::core {

struct MediaEncoder;
class Tokenizer;
class TowerJobs;

// What it takes to prepare a language model's requests and read its replies: its plan, tokenizer and chat template. A
// LanguageEngine runs them. Every method may be called from any thread.
class LanguageModel {
 public:
  using PlanSource = std::function<LanguageSummary()>;

  // The tower, which may be null, outlives it. Throws InputError for a fault in the files.
  LanguageModel(PlanSource plan, const ModelText& text, TowerJobs* tower = nullptr, const VisionOptions& vision = {});
  ~LanguageModel();

  const std::string& name() const { return name_; }
  uint32_t context() const { return plan().fit.context; }
  // A copy, since a swap changes it.
  LanguageSummary plan() const { return plan_(); }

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

 private:
  const PlanSource plan_;
  const std::string name_ = plan().name;
  std::unique_ptr<const Tokenizer> tokenizer_;
  std::unique_ptr<const ChatTemplate> chat_template_;
  std::string no_chat_reason_;
  GenerationDefaults defaults_;
  std::vector<int32_t> eos_tokens_;
  std::unique_ptr<MediaEncoder> media_encoder_;
};

}  // namespace tf::core
