#include "host/generation/reply/prose.h"

#include <algorithm>
#include <utility>

#include "host/generation/tools/blanks.h"

namespace tf::host {
namespace {

constexpr size_t kAbsent = std::string_view::npos;
constexpr size_t kShortestFence = 3;
constexpr size_t kCodeIndent = 4;
constexpr uint32_t kOpeningQuotes[] = {0xE2809C, 0xE3808C};  // “ and 「 in UTF-8
constexpr uint32_t kClosingQuotes[] = {0xE2809D, 0xE3808D};
constexpr std::string_view kSentenceEnds[] = {".", "!", "?", "。", "！", "？"};
constexpr std::string_view kBeforeMention = " '([{/|=\\";
constexpr std::string_view kAfterMention = " `\"'.,:;)";

std::string_view skip_newlines(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of('\n'), text.size()));
}

bool is_among(char byte, std::string_view bytes) { return bytes.find(byte) != kAbsent; }
bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
bool is_alphanumeric(char byte) {
  return is_digit(byte) || (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
}

// Whether a closing mark that nothing opened stands as only a model's own does: run into the answer's first word after
// a sentence or a line, or laid out as chat templates do.
bool parts_reasoning_from_answer(std::string_view before, std::string_view after) {
  const bool starts_line = before.empty() || before.ends_with('\n');
  if (before.ends_with('\n')) before.remove_suffix(1);
  const bool ends_sentence =
      before.empty() || std::ranges::any_of(kSentenceEnds, [&](std::string_view end) { return before.ends_with(end); });
  if (!after.empty() && is_alphanumeric(after[0])) return starts_line || ends_sentence;
  return starts_line && ends_sentence && after.starts_with("\n\n");
}

}  // namespace

void Prose::push(std::string_view text) {
  for (const char byte : text) {
    if (run_.size > 0 && byte != run_.mark) end_run(byte);
    if (byte == '\n') {
      end_line();
    } else if (byte == '`' || byte == '~') {
      if (run_.size == 0) run_ = {byte, 0, !line_.has_words, is_blank(last())};
      ++run_.size;
      line_.has_words = true;
    } else {
      if (!line_.has_words) push_to_margin(byte);
      if (fence_.size == 0 && line_.opener.mark != '`') push_to_quotes(byte);
      // All that follows a fence is the name of a language.
      const bool is_name = is_alphanumeric(byte) || is_among(byte, "+-_#");
      line_.has_prose_after_opener |= is_name ? is_blank(last()) : !is_blank(byte);
    }
    line_.is_blank &= is_blank(byte);
    recent_ = (recent_ << 8) | static_cast<uint8_t>(byte);
  }
}

void Prose::end_run(char next) {
  const Run run = std::exchange(run_, {});
  if (fence_.size > 0) {
    // Models also close a block straight after its last word.
    const bool is_placed = run.starts_line ? !is_alphanumeric(next) : !run.follows_space && is_among(next, "\r\n");
    if (run.mark == fence_.mark && run.size >= fence_.size && is_placed) fence_ = {};
  } else if (line_.opener.size > 0 && run.mark == line_.opener.mark) {
    if (run.size == line_.opener.size) line_.opener = {};
  } else if (line_.opener.mark != '`' &&
             (run.mark == '`' || (run.size >= kShortestFence && (run.starts_line || run.follows_space)))) {
    line_.opener = run;
    line_.has_prose_after_opener = false;
  }
}

void Prose::end_line() {
  const Line line = std::exchange(line_, {});
  if (line.opener.size >= kShortestFence && (line.opener.starts_line || !line.has_prose_after_opener)) {
    fence_ = line.opener;
  } else {
    is_left_open_ = !line.is_blank && (is_left_open_ || line.opener.size > 0 || line.quote != 0);
  }
}

void Prose::push_to_margin(char byte) {
  if (is_blank(byte)) {
    if (line_.is_blank) line_.indent += byte == '\t' ? kCodeIndent : 1;
    if (is_among(last(), "-*+.)")) line_.indent = 0;
  } else if (byte == '>') {
    line_.is_block_quote |= is_blank(last());
  } else {
    line_.has_words = !is_digit(byte) && !is_among(byte, "-*+.)");
  }
}

// After a word, a straight quote stands for inches or is an apostrophe. A single one counts only straight before a tag.
void Prose::push_to_quotes(char byte) {
  const uint32_t character = ((recent_ << 8) | static_cast<uint8_t>(byte)) & 0xFFFFFF;
  const bool may_open = is_blank(last()) || is_among(last(), "([{=:*") || static_cast<uint8_t>(last()) >= 0x80;
  if (line_.quote == '\'' || (line_.quote != 0 && byte == '"') || std::ranges::count(kClosingQuotes, character) > 0) {
    line_.quote = 0;
  } else if (std::ranges::count(kOpeningQuotes, character) > 0) {
    line_.quote = '"';
  } else if (line_.quote == 0 && may_open && (byte == '"' || byte == '\'')) {
    line_.quote = byte;
  }
}

Prose Prose::before_tag() const {
  Prose ended = *this;
  if (run_.size > 0) ended.end_run('<');
  return ended;
}

bool Prose::is_in_span() const { return before_tag().line_.opener.mark == '`'; }

bool Prose::is_enclosed() const {
  const Prose ended = before_tag();
  return ended.fence_.size > 0 || ended.line_.opener.size > 0 || line_.quote != 0;
}

Quoting Prose::quoting() const {
  if (is_enclosed() || line_.is_block_quote || line_.indent >= kCodeIndent) return Quoting::kSure;
  return is_left_open_ ? Quoting::kIfClosed : Quoting::kNone;
}

bool Prose::would_mention() const { return is_enclosed() || (!line_.is_blank && is_among(last(), kBeforeMention)); }

bool ReasoningEnd::push(std::string_view bytes, bool is_closing_mark) {
  const bool is_end = is_closing_mark && (follows_mark_ || !prose_.is_in_span());
  if (!bytes.empty()) follows_mark_ = is_closing_mark;
  prose_.push(bytes);
  return is_end;
}

std::optional<InlineReasoning> split_inline_reasoning(std::string_view reply, std::string_view open,
                                                      std::string_view close) {
  reply = skip_newlines(reply);
  const bool is_opened = !open.empty() && reply.starts_with(open);
  if (is_opened) reply.remove_prefix(open.size());
  const size_t quoted_open = is_opened || open.empty() ? kAbsent : reply.find(open);
  const size_t first_line = reply.find('\n');
  Prose prose;
  for (size_t read = 0, at = 0; (at = reply.find(close, read)) < quoted_open; read = at + close.size()) {
    prose.push(reply.substr(read, at - read));
    const std::string_view before = reply.substr(0, at);
    const std::string_view rest = reply.substr(at + close.size());
    const bool goes_on = !rest.empty() && is_among(rest[0], kAfterMention);
    // A sentence may begin with a pair of marks.
    const bool is_in_sentence =
        at < first_line && rest.size() > 1 && rest[0] == ' ' && rest[1] >= 'a' && rest[1] <= 'z';
    const bool is_end = is_opened ? !is_in_sentence && !(goes_on && prose.would_mention())
                                  : prose.quoting() == Quoting::kNone && parts_reasoning_from_answer(before, rest);
    if (is_end) return InlineReasoning{skip_newlines(before), skip_newlines(rest)};
    prose.push(close);
  }
  return std::nullopt;
}

}  // namespace tf::host
