#include "core/models/language/language_model.h"

#include <algorithm>
#include <utility>

#include "core/models/vision/media_encoder.h"
#include "core/text/tokenizer.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

std::unique_ptr<const ChatTemplate> load_chat_template(const ModelText& text, const PlanReport& report) {
  const auto read = [&](const std::string& name) {
    const auto file = text.template_files.find(name);
    return file == text.template_files.end() ? std::nullopt : std::optional(file->second);
  };
  std::optional<ChatTemplate> found =
      text.no_chat_reason.empty() ? find_chat_template(read, text.given_template) : std::nullopt;
  if (!found) return nullptr;
  found->set_reasoning_marks(
      {report.property(TF_PROPERTY_REASONING_OPEN), report.property(TF_PROPERTY_REASONING_CLOSE)});
  return std::make_unique<const ChatTemplate>(std::move(*found));
}

std::vector<int32_t> all_eos_tokens(const GenerationDefaults& defaults, const Tokenizer& tokenizer) {
  std::vector<int32_t> tokens = defaults.eos_tokens;
  const std::optional<int32_t> own = defaults.eos_text.empty() ? std::nullopt : tokenizer.find_token(defaults.eos_text);
  if (own && std::find(tokens.begin(), tokens.end(), *own) == tokens.end()) tokens.push_back(*own);
  return tokens;
}

}  // namespace

LanguageModel::LanguageModel(PlanSource plan, const ModelText& text, TowerJobs* tower, const VisionOptions& vision)
    : plan_(std::move(plan)),
      tokenizer_(load_tokenizer(text.tokenizer)),
      chat_template_(load_chat_template(text, plan_().report)),
      no_chat_reason_(text.no_chat_reason),
      defaults_(text.defaults),
      eos_tokens_(all_eos_tokens(defaults_, *tokenizer_)),
      media_encoder_(tower != nullptr ? std::make_unique<MediaEncoder>(*tower, vision) : nullptr) {}

LanguageModel::~LanguageModel() = default;

const ChatTemplate& LanguageModel::chat_template() const {
  if (!chat_template_) throw InputError(no_chat_reason_);
  return *chat_template_;
}

void LanguageModel::check(const LaneRequest& request) const {
  const LanguageSummary now = plan();
  check_request(request, now.needs.vocab_size, now.fit.context);
}

}  // namespace tf::core
