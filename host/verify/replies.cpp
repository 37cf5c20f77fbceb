#include "host/verify/replies.h"

#include <future>
#include <memory>
#include <stdexcept>
#include <utility>

#include "host/generation/prompt/prompt.h"

namespace tf::host::verification {

core::LaneRequest plain_request(std::vector<int32_t> prompt, uint32_t max_tokens) {
  core::LaneRequest request;
  request.prompt = std::move(prompt);
  request.sampling.temperature = 0;
  request.max_tokens = max_tokens;
  request.allow_drafts = false;
  request.use_cache = false;
  return request;
}

std::vector<int32_t> encode_question(const core::LanguageModel& model, const std::string& question) {
  Defaults defaults;
  if (!model.has_chat_template()) return encode_prompt(model, RawText{"Question: " + question + "\nAnswer:"}).tokens;
  defaults.thinking = false;
  Conversation conversation;
  conversation.messages.emplace_back(boost::json::object{{"role", "user"}, {"content", question}});
  Prompt prompt = std::move(conversation);
  apply_defaults(model, defaults, prompt);
  return encode_prompt(model, std::move(prompt)).tokens;
}

std::vector<core::Finish> run_together(core::LanguageEngine& engine, std::vector<core::LaneRequest> requests) {
  // Nothing may throw while a request is open, since its callbacks point into the caller's frame.
  for (const core::LaneRequest& request : requests) engine.model().check(request);
  std::vector<std::future<core::Finish>> pending;
  for (core::LaneRequest& request : requests) {
    const auto done = std::make_shared<std::promise<core::Finish>>();
    pending.push_back(done->get_future());
    request.on_finish = [done](const core::Finish& finish) { done->set_value(finish); };
  }
  engine.submit(std::move(requests));
  std::vector<core::Finish> finishes;
  finishes.reserve(pending.size());
  for (std::future<core::Finish>& finish : pending) finishes.push_back(finish.get());
  for (const core::Finish& finish : finishes) {
    if (finish.reason == core::FinishReason::kFailed) throw std::runtime_error("a request failed: " + finish.error);
  }
  return finishes;
}

}  // namespace tf::host::verification
