#include "core/models/language/model_text.h"

#include "core/checkpoint/document.h"
#include "core/util/log.h"

namespace tf::core {

ModelText read_model_text(const ModelPlan& plan, const ModelOptions& options) {
  const Checkpoint& checkpoint = *plan.checkpoint;
  ModelText text;
  text.tokenizer = read_tokenizer_file(checkpoint);
  text.defaults = read_generation_defaults(checkpoint);

  const auto read = [&](const std::string& name) {
    std::optional<std::string> file = checkpoint.document(name);
    if (file) text.template_files[name] = *file;
    return file;
  };
  try {
    if (!options.chat_template.empty()) text.given_template = read_document(options.chat_template);
    if (!find_chat_template(read, text.given_template)) throw InputError("the checkpoint has no chat template");
  } catch (const InputError& error) {
    if (!options.chat_template.empty()) {
      throw InputError(fmt::format("--chat-template {}: {}", options.chat_template.string(), error.what()));
    }
    text.no_chat_reason =
        fmt::format("{} serves completions but not chat: {} (--chat-template supplies one)", plan.name, error.what());
    log_line(LogLevel::kWarning, text.no_chat_reason);
  }
  return text;
}

}  // namespace tf::core
