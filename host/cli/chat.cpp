#include <unistd.h>

#include <future>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "core/media/data_url.h"
#include "core/util/ascii.h"
#include "core/util/error.h"
#include "core/util/files.h"
#include "core/util/log.h"
#include "host/cli/commands.h"
#include "host/cli/piped_input.h"
#include "host/generation/generator.h"
#include "host/served_models/served_models.h"

namespace tf::host {
namespace {

// Reasoning goes to stderr, dimmed on a terminal, so that stdout holds the answer alone.
class Printer {
 public:
  void print(const Delta& delta) {
    if (!delta.reasoning.empty()) {
      std::cerr << (dim_ ? "\033[2m" + delta.reasoning + "\033[0m" : delta.reasoning);
      in_reasoning_ = true;
    }
    if (delta.content.empty()) return;
    end_reasoning();
    std::cout << delta.content << std::flush;
  }

  void end_reply() {
    end_reasoning();
    std::cout << '\n' << std::flush;
  }

 private:
  void end_reasoning() {
    if (std::exchange(in_reasoning_, false)) std::cerr << '\n';
  }

  bool dim_ = isatty(STDERR_FILENO) != 0;
  bool in_reasoning_ = false;
};

using Attachments = std::vector<core::Media>;

Attachments read_attachments(const Options& options) {
  Attachments attachments;
  const auto attach = [&](core::MediaKind kind, const std::string& file) {
    attachments.push_back({kind, "data:;base64," + core::encode_base64(core::read_file(file)), file});
  };
  for (const std::string& file : options.images) attach(core::MediaKind::kImage, file);
  for (const std::string& file : options.videos) attach(core::MediaKind::kVideo, file);
  return attachments;
}

boost::json::value content_of(const Attachments& attachments, const std::string& question) {
  if (attachments.empty()) return boost::json::string(question);
  boost::json::array parts;
  for (const core::Media& media : attachments) parts.emplace_back(boost::json::object{{"type", name_of(media.kind)}});
  parts.emplace_back(boost::json::object{{"type", "text"}, {"text", question}});
  return parts;
}

// The conversation with one more question and its answer, which is printed as it comes.
Conversation take_turn(Generator& generator, Conversation conversation, const Attachments& attachments,
                       const std::string& question) {
  conversation.media.insert(conversation.media.end(), attachments.begin(), attachments.end());
  conversation.messages.emplace_back(
      boost::json::object{{"role", "user"}, {"content", content_of(attachments, question)}});
  GenerationRequest request;
  request.prompt = conversation;

  Printer printer;
  const auto done = std::make_shared<std::promise<Reply>>();
  std::future<Reply> pending = done->get_future();
  generator.start({generator.prepare(std::move(request))}, [&](size_t /*place*/) {
    return ReplyCallbacks{.on_delta = [&printer](const Delta& delta) { printer.print(delta); },
                          .on_done = [done](Reply reply) { done->set_value(std::move(reply)); }};
  });
  const Reply reply = pending.get();
  printer.end_reply();
  if (reply.finish.reason == core::FinishReason::kFailed) throw std::runtime_error(reply.finish.error);
  if (reply.finish.reason == core::FinishReason::kLength) {
    core::log_warning("the reply was cut off after {} tokens", reply.finish.tokens.size());
  }

  conversation.messages.emplace_back(
      boost::json::object{{"role", "assistant"}, {"content", reply.content}, {"reasoning_content", reply.reasoning}});
  return conversation;
}

std::string joined(std::string input, const std::string& prompt) {
  if (core::trim_ascii(input).empty()) return prompt;
  input.erase(input.find_last_not_of("\r\n") + 1);
  return prompt.empty() ? input : input + "\n\n" + prompt;
}

Conversation opening(const std::string& system) {
  Conversation conversation;
  if (!system.empty()) conversation.messages.emplace_back(boost::json::object{{"role", "system"}, {"content", system}});
  return conversation;
}

void converse(Generator& generator, const std::string& system, Attachments attachments) {
  const bool interactive = isatty(STDIN_FILENO) != 0;
  if (interactive) std::cerr << "Talking to " << generator.model().name() << ". /clear starts afresh; Ctrl-D ends.\n";
  Conversation conversation = opening(system);
  for (std::string line;;) {
    if (interactive) std::cerr << "> ";
    if (!std::getline(std::cin, line)) break;
    if (line.ends_with('\r')) line.pop_back();
    const std::string_view words = core::trim_ascii(line);
    try {
      if (words == "/clear") {
        conversation = opening(system);
      } else if (!words.empty()) {
        conversation = take_turn(generator, conversation, attachments, line);
        attachments.clear();
      }
    } catch (const core::InputError& error) {
      if (!interactive) throw;
      core::log_line(core::LogLevel::kError, error.what());
    }
  }
  if (interactive) std::cerr << '\n';
}

}  // namespace

void chat(const Options& options) {
  Attachments attachments = read_attachments(options);
  const std::string piped = options.prompt ? read_piped_input() : "";
  const ServedModels models(options.plugin_folders, options.models, options.defaults, options.reload);
  auto& generator = models.choose<Generator>(std::nullopt);
  generator.model().chat_template();  // without one, fail before the user has typed
  if (options.prompt) {
    take_turn(generator, opening(options.system), attachments, joined(piped, *options.prompt));
  } else {
    converse(generator, options.system, std::move(attachments));
  }
}

}  // namespace tf::host
