#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/media/cancel.h"
#include "core/models/language/language_model.h"
#include "host/generation/guides/guides.h"
#include "host/generation/reply/reply.h"
#include "host/generation/reply/reply_parser.h"
#include "host/generation/reply/reply_stats.h"
#include "host/generation/request/request.h"

namespace tf::core {
class Supervisor;
}

namespace tf::host {

class ChatPrefixes;

// A request that is tokenized, has its defaults filled in and is known to be acceptable.
struct PreparedRequest {
  core::LaneRequest lane;
  std::shared_ptr<const std::string> terms;  // as core::ReplyOrder's
  ReplyParser parser;
  std::shared_ptr<const ChatPrefixes> chat;  // null for a raw prompt
};

// Both run on the supervisor's thread, so they must be quick.
struct ReplyCallbacks {
  std::function<void(Delta)> on_delta;  // optional
  std::function<void(Reply)> on_done;   // exactly once, last, also after a cancel or a failure
};

// Generates text with one language model: builds the prompt, submits it, and parses the reply. Any thread may call it.
class Generator {
 public:
  // For the worker's model `index`. The tower may be null.
  Generator(core::Supervisor& supervisor, uint32_t index, core::TowerJobs* tower, const Defaults& defaults);

  const std::string& name() const { return model_.name(); }
  const core::LanguageModel& model() const { return model_; }
  core::EngineStatus status() const;
  const ReplyStats& stats() const { return stats_; }

  // These take time in proportion to the prompt, and throw InputError. With media they wait, for a download, a decoder
  // or the tower, until they are done or cancelled. `tokenize` leaves the tower alone.
  std::vector<int32_t> tokenize(Prompt prompt, const std::string& cache_scope,
                                const core::IsCancelled& is_cancelled) const;
  PreparedRequest prepare(GenerationRequest request, const core::IsCancelled& is_cancelled = {}) const;
  // The same request for another prompt, which shares all else with `first`. Neither prompt is a conversation.
  PreparedRequest prepare_alike(const PreparedRequest& first, const GenerationRequest& request, Prompt prompt,
                                const core::IsCancelled& is_cancelled) const;

  // Starts all, or throws and starts none. `callbacks_for` is asked for each, by its place.
  std::vector<core::RequestHandle> start(std::vector<PreparedRequest> requests,
                                         const std::function<ReplyCallbacks(size_t)>& callbacks_for);

 private:
  // Gives up on a prompt that is cancelled, or far too long.
  core::TokenWatch watch_prompt(const core::IsCancelled& is_cancelled) const;
  std::optional<uint32_t> default_max_tokens(size_t prompt_tokens) const;
  // Builds the LaneRequest, and checks it.
  core::LaneRequest lane_request(const GenerationRequest& request, std::vector<int32_t> tokens) const;
  void connect(PreparedRequest& prepared, ReplyCallbacks callbacks);

  core::Supervisor& supervisor_;
  const uint32_t index_;
  ReplyStats stats_;
  core::LanguageModel model_;
  Defaults defaults_;
  Guides guides_{model_};
};

}  // namespace tf::host
