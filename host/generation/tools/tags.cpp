#include "host/generation/tools/tags.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "core/text/grammar/position.h"
#include "core/util/ascii.h"
#include "host/generation/tools/blanks.h"

namespace tf::host {
namespace {

using core::trim_ascii;
using Kind = Tag::Kind;

constexpr std::pair<std::string_view, Kind> kWords[] = {
    {"tool_call", Kind::kCall}, {"function", Kind::kFunction}, {"parameter", Kind::kParameter}};
constexpr size_t kMostEdits = 2;
constexpr size_t kShortestAbbreviation = 4;

constexpr std::string_view kFunctionHeads[] = {"<function=", "<function "};
constexpr std::string_view kParameterHeads[] = {"<parameter=", "<parameter "};
constexpr std::string_view kFunctionEnd = "</function>";
constexpr std::string_view kParameterEnd = "</parameter>";
constexpr std::string_view kQuotedTags[] = {kFunctionHeads[0],  kFunctionHeads[1], kParameterHeads[0],
                                            kParameterHeads[1], kFunctionEnd,      kParameterEnd};

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

bool is_like(std::string_view written, std::string_view word) {
  if (written.size() >= kShortestAbbreviation && word.starts_with(written)) return true;
  return written.size() <= word.size() + kMostEdits && edit_distance(written, word) <= kMostEdits;
}

void skip(std::string_view& text, std::string_view bytes) {
  text.remove_prefix(std::min(text.find_first_not_of(bytes), text.size()));
}

// From `=NAME`, `="NAME"`, ` name="NAME"`, `:NAME` or ` NAME`.
std::string_view name_in(std::string_view rest) {
  rest = trim_ascii(rest);
  if (rest.starts_with("name=")) rest.remove_prefix(4);
  skip(rest, "=: ");
  const bool is_quoted = rest.size() >= 2 && (rest[0] == '"' || rest[0] == '\'') && rest.back() == rest[0];
  return is_quoted ? rest.substr(1, rest.size() - 2) : rest;
}

}  // namespace

std::optional<Tag> read_tag(std::string_view text) {
  text = trim_ascii(text);
  const bool has_left = text.starts_with('<');
  const bool has_right = text.ends_with('>');
  if (!has_left && !has_right) return std::nullopt;
  const std::string_view inside = text.substr(has_left ? 1 : 0, text.size() - (has_left && has_right ? 2 : 1));
  std::string_view rest = trim_ascii(inside);
  Tag tag;
  tag.is_end = rest.starts_with('/') || rest.starts_with('\\');
  if (!tag.is_end && rest.ends_with('/')) return std::nullopt;  // an empty element
  skip(rest, "/\\ ");
  tag.word = rest.substr(0, rest.find_first_of("=: \t\""));
  rest.remove_prefix(tag.word.size());
  tag.name = name_in(rest);
  const std::string lower = core::lower_ascii(tag.word);
  for (const auto& [word, kind] : kWords) {
    if (has_left ? !is_like(lower, word) : tag.word != word) continue;
    tag.kind = kind;
    const bool has_form = tag.is_end ? inside == "/" + tag.word
                                     : inside.starts_with(tag.word + "=") && trim_ascii(rest.substr(1)) == tag.name;
    tag.is_exact = has_left && has_right && tag.word == word && has_form;
  }
  if (tag.kind == Kind::kOther && !(tag.is_end && has_left)) return std::nullopt;
  return tag;
}

void Quotes::push(char byte) {
  has_just_closed_ = false;
  const bool starts_line = std::exchange(is_line_start_, byte == '\n');
  if (byte == '<') {
    if (!tag_.empty() || head_ == Head::kInside) head_ = Head::kNone;
    tag_ = byte;
    tag_starts_line_ = starts_line;
  } else if (!tag_.empty()) {
    tag_ += byte;
    take_tag();
  } else if (head_ == Head::kInside) {
    if (byte == '>' || byte == '\n') head_ = Head::kAfter;
  } else if (!is_blank(byte)) {
    head_ = Head::kNone;
  }
}

void Quotes::take_tag() {
  const auto is_unfinished = [this](std::string_view tag) { return tag.starts_with(tag_) && tag != tag_; };
  if (std::ranges::any_of(kQuotedTags, is_unfinished)) return;
  const bool is_first = std::exchange(head_, Head::kNone) == Head::kAfter;
  if (std::ranges::count(kFunctionHeads, tag_) > 0) {
    head_ = Head::kInside;
  } else if (is_first && std::ranges::count(kParameterHeads, tag_) > 0) {
    ++functions_;
  } else if (tag_ == kFunctionEnd) {
    has_just_closed_ = is_first || functions_ > 0;
    if (!is_first && functions_ > 0) --functions_;
  } else if (functions_ == 0 && tag_ == kParameterHeads[0] && tag_starts_line_) {
    ++parameters_;
  } else if (functions_ == 0 && tag_ == kParameterEnd && parameters_ > 0) {
    --parameters_;
  }
  tag_.clear();
  tag_starts_line_ = false;
}

uint64_t Quotes::key() const {
  using core::grammar::mix_in;
  const uint64_t flags = static_cast<uint64_t>(head_) * 4 + (is_line_start_ ? 2 : 0) + (tag_starts_line_ ? 1 : 0);
  return mix_in(mix_in(mix_in(std::hash<std::string>()(tag_), flags), functions_), parameters_);
}

std::optional<Tag> TagFinder::push(char byte) {
  std::optional<Tag> found = byte == '<' || byte == '\n' ? finish() : std::nullopt;
  if (has_parameter_) quotes_.push(byte);
  const bool is_space = is_blank(byte);
  if (byte == '<' || (is_line_start_ && !is_space)) {
    pending_ = byte;
    pending_begin_ = length_;
    pending_starts_line_ = is_line_start_;
  } else if (!pending_.empty() && pending_.size() < kMostTagBytes) {
    pending_ += byte;
  } else if (!is_space || !pending_.empty()) {
    pending_.clear();
    has_words_ = true;
  }
  is_line_start_ = byte == '\n' || (is_line_start_ && is_space);
  ++length_;
  return byte == '>' ? finish() : found;
}

std::optional<Tag> TagFinder::finish() {
  if (pending_.empty()) return std::nullopt;
  std::optional<Tag> tag = quotes_.covers() ? std::nullopt : read_tag(pending_);
  if (tag) {
    tag->begin = pending_begin_;
    tag->end = pending_begin_ + pending_.size();
    tag->starts_line = pending_starts_line_;
    tag->follows_tag = !has_words_;
    has_parameter_ |= tag->opens(Kind::kParameter);
  }
  has_words_ = !tag;
  pending_.clear();
  return tag;
}

std::vector<Tag> find_tags(std::string_view text) {
  std::vector<Tag> tags;
  TagFinder finder;
  for (size_t i = 0; i <= text.size(); ++i) {
    std::optional<Tag> tag = i < text.size() ? finder.push(text[i]) : finder.finish();
    if (tag) tags.push_back(std::move(*tag));
  }
  return tags;
}

}  // namespace tf::host
