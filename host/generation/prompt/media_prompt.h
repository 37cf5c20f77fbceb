#pragma once

#include <optional>

#include "core/models/vision/request_media.h"
#include "host/generation/prompt/markers.h"
#include "host/generation/prompt/prompt.h"

namespace tf::host {

// Turns a conversation with images or videos into tokens and embedding rows. Calls may block for long, and throw
// InputError.
class MediaPrompt {
 public:
  // Renders it, then reads and measures its media. The tower does no work yet.
  MediaPrompt(const core::LanguageModel& model, Conversation conversation, const std::string& cache_scope,
              const core::IsCancelled& is_cancelled, core::TokenWatch watch);

  // As many as `encode` will give, with a placeholder for each row.
  const std::vector<int32_t>& tokens() const { return tokens_; }
  EncodedPrompt encode() &&;

 private:
  void render();
  void tokenize();

  const core::LanguageModel& model_;
  core::MediaEncoder& media_encoder_;
  core::TokenWatch watch_;
  Conversation conversation_;
  Markers markers_;
  core::MarkedText rendered_;
  std::optional<core::RequestMedia> media_;
  ExpandedText expanded_;
  std::vector<int32_t> tokens_;
  std::vector<uint32_t> gap_positions_;
};

}  // namespace tf::host
