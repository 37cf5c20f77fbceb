#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/checkpoint/generation_defaults.h"
#include "core/checkpoint/load_tokenizer.h"
#include "core/models/plan/model_plan.h"
#include "core/text/chat/chat_template.h"

namespace tf::core {

// A language model's small files, as plain data. They are read once, so that the server and each of its workers go by
// the same.
struct ModelText {
  TokenizerFile tokenizer;
  GenerationDefaults defaults;
  std::map<std::string, std::string> template_files;
  std::optional<std::string> given_template;  // --chat-template's
  std::string no_chat_reason;                 // empty if there is a template that works
};

// Throws InputError for a fault in the files or options.
ModelText read_model_text(const ModelPlan& plan, const ModelOptions& options);

}  // namespace tf::core
