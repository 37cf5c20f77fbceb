#include "host/generation/guides/tool_use.h"

#include <fmt/core.h>

#include "core/util/error.h"
#include "host/generation/tools/strict_tools.h"

namespace tf::host {

std::optional<CallSyntax> steer_calls(const core::LanguageModel& model, GenerationRequest& request) {
  const auto* chat = std::get_if<Conversation>(&request.prompt);
  if (chat == nullptr || chat->tools.empty()) return std::nullopt;
  const ToolChoice& choice = request.tool_choice;
  const core::PlanReport report = model.plan().report;
  const auto dialect =
      find_call_dialect(report.property(TF_PROPERTY_TOOL_DIALECT), report.property(TF_PROPERTY_TOOL_OPEN),
                        report.property(TF_PROPERTY_TOOL_CLOSE));
  const auto open = dialect != nullptr ? model.tokenizer().find_token(dialect->open) : std::nullopt;
  const auto close = dialect != nullptr ? model.tokenizer().find_token(dialect->close) : std::nullopt;
  if (!open || !close) {
    if (choice.is_none) return std::nullopt;
    std::string reason = "its plugin declares no tool dialect";
    if (dialect != nullptr) reason = fmt::format("it has no tokens {} and {}", dialect->open, dialect->close);
    throw core::InputError(fmt::format("'tools' is not supported by {}: {}", model.name(), reason),
                           "unsupported_parameter");
  }

  CallSteering& steering = request.steering.calls;
  steering.opener = dialect->open;
  steering.forbidden = choice.is_none;
  if (choice.is_none) return std::nullopt;
  for (const std::string& name : choice.required) {
    // It could spell a control token, or end its own tag.
    if (name.find_first_of("<>\n") != std::string::npos) {
      throw core::InputError("'tool_choice' cannot force a tool whose name holds '<', '>' or a line break");
    }
    steering.forced_starts.push_back(steering.opener + dialect->start(name));
  }
  CallSyntax syntax{dialect, *open, *close, std::make_shared<const Signatures>(chat->tools), choice.only_one};
  if (!choice.strict.empty()) syntax.strict = std::make_shared<const StrictTools>(*dialect, chat->tools, choice.strict);
  return syntax;
}

}  // namespace tf::host
