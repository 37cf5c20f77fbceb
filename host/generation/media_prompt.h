#pragma once

#include <optional>

#include "core/vision/viewing.h"
#include "host/generation/markers.h"
#include "host/generation/prompt.h"

namespace tf::host {

// A conversation with images or videos, on its way to tokens and rows. Calls may block for long, and throw InputError.
class MediaPrompt {
 public:
  // Renders it, then reads and measures its media. The tower does no work yet.
  MediaPrompt(const core::LanguageModel& model, Conversation conversation, const core::IsCancelled& is_cancelled);

  // As many as `encode` will give, with a placeholder for each row.
  const std::vector<int32_t>& tokens() const { return tokens_; }
  EncodedPrompt encode() &&;

 private:
  void render();
  void tokenize();

  const core::LanguageModel& model_;
  core::Sight& sight_;
  Conversation conversation_;
  Markers markers_;
  core::MarkedText rendered_;
  std::optional<core::Viewing> viewing_;
  ExpandedText expanded_;
  std::vector<int32_t> tokens_;
  std::vector<uint32_t> gap_positions_;
};

}  // namespace tf::host
