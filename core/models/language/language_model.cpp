#include "core/models/language/language_model.h"

#include <algorithm>
#include <utility>

#include "core/checkpoint/checkpoint.h"
#include "core/checkpoint/document.h"
#include "core/checkpoint/load_tokenizer.h"
#include "core/models/language/engine_swap.h"
#include "core/models/language/load.h"
#include "core/models/plan/tower_plan.h"
#include "core/models/vision/media_encoder.h"
#include "core/serving/lanes/scheduler.h"
#include "core/text/chat/chat_template.h"
#include "core/text/tokenizer.h"
#include "core/util/error.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

// Throws InputError if there is none that works.
std::unique_ptr<const ChatTemplate> load_chat_template(const ModelPlan& plan, const std::filesystem::path& file) {
  const Checkpoint& checkpoint = *plan.checkpoint;
  std::optional<std::string> source;
  if (!file.empty()) source = read_document(file);
  std::optional<ChatTemplate> found =
      find_chat_template([&](const std::string& name) { return checkpoint.document(name); }, source);
  if (!found) throw InputError("the checkpoint has no chat template");
  found->set_reasoning_marks(
      {plan.report.property(TF_PROPERTY_REASONING_OPEN), plan.report.property(TF_PROPERTY_REASONING_CLOSE)});
  return std::make_unique<const ChatTemplate>(std::move(*found));
}

std::vector<int32_t> all_eos_tokens(const GenerationDefaults& defaults, const Tokenizer& tokenizer) {
  std::vector<int32_t> tokens = defaults.eos_tokens;
  const std::optional<int32_t> own = defaults.eos_text.empty() ? std::nullopt : tokenizer.find_token(defaults.eos_text);
  if (own && std::find(tokens.begin(), tokens.end(), *own) == tokens.end()) tokens.push_back(*own);
  return tokens;
}

// Before the language model, which fits itself to the memory that is left.
std::unique_ptr<MediaEncoder> load_media_encoder(ModelPlan& plan, const ModelOptions& options) {
  if (!plan.tower) return nullptr;
  // The tower alone holds its plugin, which a swap can then unload.
  const TowerPlan tower = *plan.tower;
  plan.tower->plugin.reset();
  std::unique_ptr<MediaEncoder> media_encoder;
  try {
    log_info("loading the vision tower with plugin {}, on {}", tower.plugin->info().name, tower.target.name);
    media_encoder = std::make_unique<MediaEncoder>(tower, options);
  } catch (const std::runtime_error& error) {  // the plugin's, or the device's
    drop_tower(plan,
               fmt::format("plugin {} cannot load the vision tower: {}", tower.plugin->info().name, error.what()));
    return nullptr;
  }
  media_encoder->check_options();
  return media_encoder;
}

}  // namespace

// The weights come last, so that a fault in a small file is not found after a long load.
LanguageModel::LanguageModel(const PluginRegistry& registry, const ModelOptions& options)
    : options_(options), plan_(plan_model(registry, options)), tokenizer_(load_tokenizer(*plan_.checkpoint)) {
  defaults_ = read_generation_defaults(*plan_.checkpoint);
  eos_tokens_ = all_eos_tokens(defaults_, *tokenizer_);
  try {
    chat_template_ = load_chat_template(plan_, options.chat_template);
  } catch (const InputError& error) {
    if (!options.chat_template.empty()) {
      throw InputError(fmt::format("--chat-template {}: {}", options.chat_template.string(), error.what()));
    }
    no_chat_reason_ =
        fmt::format("{} serves completions but not chat: {} (--chat-template supplies one)", name(), error.what());
    log_line(LogLevel::kWarning, no_chat_reason_);
  }
  media_encoder_ = load_media_encoder(plan_, options);
  scheduler_ = std::make_unique<Scheduler>([&] { return load_engine(plan_, options); }, eos_tokens_);
  context_ = plan_.fit.context;
}

LanguageModel::~LanguageModel() = default;

ModelPlan LanguageModel::plan() const {
  const std::lock_guard lock(mutex_);
  return plan_;
}

const ChatTemplate& LanguageModel::chat_template() const {
  if (!chat_template_) throw InputError(no_chat_reason_);
  return *chat_template_;
}

void LanguageModel::check(const LaneRequest& request) const { check_request(request, vocab_size_, context_); }

RequestHandle LanguageModel::submit(LaneRequest request) {
  check(request);
  return scheduler_->submit(std::move(request));
}

EngineStatus LanguageModel::status() const { return scheduler_->status(); }

PluginUse LanguageModel::plugin_use() const {
  const ModelPlan now = plan();
  return {TF_GENERATE, now.checkpoint, now.target};
}

SwapOutcome LanguageModel::swap_to(std::shared_ptr<const Plugin> plugin) {
  const ModelPlan old = plan();
  ModelPlan next = plan_successor(old, std::move(plugin));
  const SwapOutcome outcome = swap_engine(*scheduler_, old, next, options_);
  const std::lock_guard lock(mutex_);
  plan_ = std::move(next);
  return outcome;
}

}  // namespace tf::core
