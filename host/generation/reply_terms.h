#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "host/generation/guides/guides.h"

namespace tf::host {

// What a request demands of its reply: which tokens may come, and where it ends. The server reads the reply by them,
// and sends them to the worker, which holds the model to them.
class ReplyTerms {
 public:
  struct Bound {
    std::shared_ptr<const core::Guide> guide;  // null if any token may come
    ReplyParser parser;
    bool may_stop;  // whether the parser could end the reply
  };

  // All of these throw InputError. The model and the guides outlive it.
  ReplyTerms(const core::LanguageModel& model, const Guides& guides, const GenerationRequest& request);
  // From what `encode` gave.
  ReplyTerms(const core::LanguageModel& model, const Guides& guides, std::string_view encoded);

  std::string encode() const;
  // For a reply to this prompt.
  Bound bind(std::span<const int32_t> prompt) const;

 private:
  struct Asked {
    Steering steering;
    ToolChoice tool_choice;
    std::optional<boost::json::value> tools;  // a conversation's array
    std::vector<std::string> stops;
  };

  void compile();

  const core::LanguageModel& model_;
  const Guides& guides_;
  Asked asked_;
  Steering steering_;  // with that of the calls
  std::optional<CallSyntax> calls_;
  std::shared_ptr<const core::Guide> format_;
};

}  // namespace tf::host
