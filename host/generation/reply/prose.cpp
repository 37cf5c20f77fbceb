#include "host/generation/reply/prose.h"

#include <algorithm>

#include "host/generation/tools/blanks.h"

namespace tf::host {
namespace {

constexpr size_t kAbsent = std::string_view::npos;
constexpr std::string_view kBeforeMention = " '([{/|=\\";
constexpr std::string_view kAfterMention = " `\"'.,:;)";

std::string_view skip_newlines(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of('\n'), text.size()));
}

}  // namespace

void Prose::push(std::string_view text) {
  for (const char byte : text) {
    last_ = byte;
    if (byte == '`') {
      ++backticks_;
      continue;
    }
    if (backticks_ > 0) end_backticks();
    is_line_start_ = byte == '\n' || (is_line_start_ && is_blank(byte));
    is_in_quotes_ = byte != '\n' && is_in_quotes_ != (byte == '"');
    is_in_span_ &= byte != '\n';
  }
}

void Prose::end_backticks() {
  if (!is_line_start_ || backticks_ < kFence) {
    is_in_span_ = !is_in_span_;
  } else if (fence_ == 0) {
    fence_ = backticks_;
  } else if (backticks_ >= fence_) {
    fence_ = 0;
  }
  backticks_ = 0;
  is_line_start_ = false;
}

bool Prose::is_in_code() const {
  Prose ended = *this;
  if (backticks_ > 0) ended.end_backticks();
  return ended.fence_ > 0 || ended.is_in_span_;
}

bool Prose::would_mention() const { return is_in_code() || is_in_quotes_ || kBeforeMention.find(last_) != kAbsent; }

std::optional<InlineReasoning> split_inline_reasoning(std::string_view reply, std::string_view open,
                                                      std::string_view close) {
  reply = skip_newlines(reply);
  const bool is_opened = !open.empty() && reply.starts_with(open);
  if (is_opened) reply.remove_prefix(open.size());
  const size_t quoted_open = is_opened || open.empty() ? kAbsent : reply.find(open);
  Prose prose;
  for (size_t read = 0, at = 0; (at = reply.find(close, read)) < quoted_open; read = at + close.size()) {
    prose.push(reply.substr(read, at - read));
    const std::string_view rest = reply.substr(at + close.size());
    const bool goes_on = !rest.empty() && kAfterMention.find(rest[0]) != kAbsent;
    const bool is_mention =
        is_opened ? prose.would_mention() && goes_on : prose.would_mention() || (at == 0 && goes_on);
    if (!is_mention) return InlineReasoning{skip_newlines(reply.substr(0, at)), skip_newlines(rest)};
    prose.push(close);
  }
  return std::nullopt;
}

}  // namespace tf::host
