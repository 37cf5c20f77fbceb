#include "host/generation/prompt/media_prompt.h"

#include <fmt/core.h>

#include <utility>

#include "host/generation/prompt/chat_prefixes.h"
#include "host/generation/prompt/marked_parts.h"

namespace tf::host {
namespace {

core::MediaEncoder& media_encoder_of(const core::LanguageModel& model, const core::Media& first) {
  if (core::MediaEncoder* media_encoder = model.media_encoder()) return *media_encoder;
  throw core::InputError(fmt::format("{} is {} {}, and {} takes only text: {}", first.name,
                                     first.kind == core::MediaKind::kImage ? "an" : "a", core::name_of(first.kind),
                                     model.name(), model.plan().no_vision_reason),
                         "unsupported_parameter");
}

}  // namespace

MediaPrompt::MediaPrompt(const core::LanguageModel& model, Conversation conversation, const std::string& cache_scope,
                         const core::IsCancelled& is_cancelled, core::TokenWatch watch)
    : model_(model),
      media_encoder_(media_encoder_of(model, conversation.media.front())),
      watch_(std::move(watch)),
      conversation_(std::move(conversation)),
      markers_({media_encoder_.image_marker, media_encoder_.video_marker}, conversation_.media) {
  core::check_media(media_encoder_, conversation_.media);
  markers_.hide_typed(conversation_.messages);
  render();
  media_.emplace(media_encoder_, std::move(conversation_.media), model.context(), cache_scope, is_cancelled);
  tokenize();
}

EncodedPrompt MediaPrompt::encode() && {
  media_->encode();
  if (media_->layouts() != markers_.layouts()) tokenize();
  EncodedPrompt encoded{std::move(tokens_)};
  for (size_t i = 0; i < expanded_.gaps.size(); ++i) {
    const Gap& gap = expanded_.gaps[i];
    encoded.rows.push_back(media_->run(gap.media, gap.first_row, gap.rows, gap_positions_[i]));
  }
  encoded.chat = std::make_shared<const ChatPrefixes>(
      model_.chat_template(), model_.tokenizer(), std::move(conversation_), std::move(expanded_.text), encoded.tokens,
      std::make_shared<const Markers>(std::move(markers_)), media_encoder_.row_token);
  return encoded;
}

// Many templates take parts from a user but only a string from a tool, and some take only strings.
void MediaPrompt::render() {
  std::string first_fault;
  for (const std::string_view role : {"", "tool", "user"}) {
    markers_.flatten(conversation_.messages, role);
    std::string fault;
    try {
      rendered_ = render_conversation(model_.chat_template(), conversation_);
      fault = markers_.miscount(rendered_);
    } catch (const core::InputError& error) {
      fault = error.what();
    }
    if (fault.empty()) return;
    if (first_fault.empty()) first_fault = std::move(fault);
  }
  throw core::InputError(first_fault);
}

// A row's token is a control token, so the text between rows is tokenized as it would be in one piece.
void MediaPrompt::tokenize() {
  markers_.set_layouts(media_->layouts());
  expanded_ = markers_.expand(rendered_);
  tokens_.clear();
  gap_positions_.clear();
  size_t done = 0;
  const auto add_text = [&](size_t end) {
    const core::Framing framing = tokens_.empty() ? core::Framing::kNone : core::Framing::kAfterToken;
    const std::vector<int32_t> text =
        model_.tokenizer().encode(slice(expanded_.text, std::exchange(done, end), end), framing,
                                  [&](size_t more) { watch_(tokens_.size() + more); });
    tokens_.insert(tokens_.end(), text.begin(), text.end());
  };
  for (const Gap& gap : expanded_.gaps) {
    add_text(gap.offset);
    gap_positions_.push_back(static_cast<uint32_t>(tokens_.size()));
    tokens_.insert(tokens_.end(), gap.rows, media_encoder_.row_token);
  }
  add_text(expanded_.text.text.size());
}

}  // namespace tf::host
