#include "host/generation/reply/held_calls.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "core/text/utf8.h"
#include "host/generation/tools/blanks.h"
#include "host/generation/tools/strict_tools.h"

namespace tf::host {
namespace {

using Kind = Tag::Kind;
constexpr size_t kAbsent = std::string_view::npos;

// The text's tags, among them the dialect's marks, which need not look like tags.
std::vector<Tag> find_tags(std::string_view text, const CallDialect& dialect) {
  std::string usual;
  std::map<size_t, size_t> origins = {{0, 0}};  // of the stretches of `usual`, in `text`
  for (size_t at = 0; at < text.size();) {
    const bool closes = text.substr(at).starts_with(dialect.close);
    if (closes || text.substr(at).starts_with(dialect.open)) {
      usual += closes ? kUsualCallClose : kUsualCallOpen;
      origins[usual.size()] = at += (closes ? dialect.close : dialect.open).size();
    } else {
      usual += text[at++];
    }
  }
  std::vector<Tag> tags = host::find_tags(usual);
  for (Tag& tag : tags) {
    for (size_t* place : {&tag.begin, &tag.end}) {
      const auto [start, origin] = *std::prev(origins.upper_bound(*place));
      *place += origin - start;
    }
  }
  return tags;
}

// Whether the text ends a value or a function that it has not begun.
bool has_loose_xml_end(std::string_view text, const CallDialect& dialect) {
  const std::vector<Tag> tags = find_tags(text, dialect);
  size_t open_parameters = 0;
  bool has_opened = false;
  bool has_words = false;
  for (size_t i = 0; i + 1 < tags.size(); ++i) {
    const Tag& tag = tags[i];
    const Tag& next = tags[i + 1];
    has_words |= !tag.follows_tag;
    has_opened |= !tag.is_end;
    if (tag.opens(Kind::kParameter)) {
      ++open_parameters;
    } else if (tag.kind == Kind::kParameter && open_parameters > 0) {
      --open_parameters;
    } else if (next.follows_tag && next.kind != Kind::kOther) {
      if (tag.kind == Kind::kParameter) return true;
      if (tag.ends(Kind::kFunction) && next.ends(Kind::kCall) && has_words && !has_opened) return true;
    }
  }
  return false;
}

// The same for a string or an object.
bool has_loose_json_end(std::string_view text, const CallDialect& dialect) {
  text = text.substr(0, text.find(dialect.open));
  for (size_t at = 0; (at = text.find(dialect.close)) != kAbsent; text.remove_prefix(at + dialect.close.size())) {
    const std::string_view before = core::trim_ascii(text.substr(0, at));
    if (before.ends_with('}') && before.find_first_not_of("} \n") != kAbsent) return true;
  }
  return false;
}

}  // namespace

void HeldCalls::add_text(std::string_view bytes) {
  text_ += bytes;
  if (syntax_) read_text(bytes);
}

// `bytes` end the text.
void HeldCalls::read_text(std::string_view bytes) {
  for (const char byte : bytes) {
    text_tags_.push(byte);
    if (!has_calls()) continue;
    if (byte == '`' || byte == '"') last_quote_ = text_.size();
    is_in_tag_ |= byte == '<';
    has_words_ |= !is_in_tag_ && !is_blank(byte) && byte != '}';
    is_in_tag_ &= byte != '>' && byte != '\n';
  }
  had_words_ |= has_words_;
}

void HeldCalls::begin_call(std::string_view opener, Quoting quoting) {
  candidates_.push_back({text_.size(), text_.size(), !opener.empty(), quoting, text_tags_.has_parameter()});
  text_ += opener;
}

std::string_view HeldCalls::abandon_call() {
  const std::string_view bytes = slice(candidates_.back().begin, text_.size());
  candidates_.pop_back();
  read_text(bytes);
  return bytes;
}

void HeldCalls::end_call() {
  tail_ = candidates_.back().end = text_.size();
  has_words_ = is_in_tag_ = is_last_checked_ = false;
}

void HeldCalls::add_closer(std::string_view bytes) {
  if (has_calls() && !candidates_.back().closer) {
    candidates_.back().closer = text_.size();
    if (!has_words_) tail_ = text_.size() + bytes.size();
  }
  const std::pair words(has_words_, had_words_);
  add_text(bytes);
  std::tie(has_words_, had_words_) = words;  // a mark is no word, even if it is no tag
}

bool HeldCalls::ends_with_sure_call() {
  if (!has_calls() || had_words_ || std::exchange(is_last_checked_, true)) return false;
  const Candidate& last = candidates_.back();
  return last.quoting == Quoting::kNone && !last.may_be_quoted && (last.has_opener || last.closer) && parse(last);
}

void HeldCalls::clear() {
  had_calls_ |= has_calls();
  text_.clear();
  candidates_.clear();
  tail_ = last_quote_ = 0;
  has_words_ = had_words_ = false;
}

// Past the opener, however often and however well it was written.
std::string_view HeldCalls::body_of(const Candidate& candidate) const {
  std::string_view body = slice(candidate.begin, candidate.end);
  const std::string_view opener = syntax_.value().dialect->open;
  while (true) {
    if (const size_t at = body.find_first_not_of(core::kAsciiSpace);
        at != kAbsent && body.substr(at).starts_with(opener)) {
      body.remove_prefix(at + opener.size());
      continue;
    }
    const size_t size = body.find_first_of(">\n", body.find_first_not_of(core::kAsciiSpace)) + 1;
    const std::optional<Tag> tag = read_tag(body.substr(0, size));
    if (!tag || tag->kind != Kind::kCall) return body;
    body.remove_prefix(size);
  }
}

std::string_view HeldCalls::gap_after(size_t index) const {
  return slice(candidates_[index].end, index + 1 < candidates_.size() ? candidates_[index + 1].begin : text_.size());
}

std::optional<ToolCall> HeldCalls::parse(const Candidate& candidate) const {
  std::string text;
  if (!core::append_repaired_utf8(body_of(candidate), text).empty()) return std::nullopt;
  const CallBody body{text, candidate.closer.has_value(), !candidate.has_opener};
  const CallSyntax& syntax = syntax_.value();
  return syntax.strict ? syntax.strict->parse(body, *syntax.tools) : syntax.dialect->parse(body, *syntax.tools);
}

// Such an end shows that an argument went on past what was taken for the end of a call.
bool HeldCalls::has_loose_end(size_t index) const {
  const std::string_view gap = gap_after(index);
  const CallDialect& dialect = *syntax_.value().dialect;
  return has_loose_xml_end(gap, dialect) ||
         (is_json_body(body_of(candidates_[index])) && has_loose_json_end(gap, dialect));
}

void HeldCalls::extend_only_call() {
  Candidate& call = candidates_[0];
  const size_t base = call.end;
  const std::vector<Tag> tags = find_tags(gap_after(0), *syntax_.value().dialect);
  for (size_t i = 1; i < tags.size(); ++i) {
    if (!tags[i].follows_tag || !tags[i].ends(Kind::kCall) || !tags[i - 1].is_end) continue;
    if (tags[i - 1].kind != Kind::kCall) call.closer = call.end = base + tags[i].begin;
  }
}

// A closing mark inside a value is a quoted one, unless it is the last thing that the model writes.
void HeldCalls::close_last_call() {
  Candidate& call = candidates_.back();
  const std::string_view closer = syntax_.value().dialect->close;
  const size_t end = text_.find_last_not_of(core::kAsciiSpace) + 1;
  if (call.end == text_.size() && call.has_opener &&
      slice(call.begin, end).ends_with(std::string("\n").append(closer))) {
    call.closer = call.end = end - closer.size();
  }
}

size_t HeldCalls::skip_spare_ends(size_t begin, size_t end) const {
  const std::string_view text = slice(0, end);
  for (size_t at = 0; (at = text.find_first_not_of(core::kAsciiSpace, begin)) != kAbsent;) {
    size_t next = at + 1;
    if (const std::string& closer = syntax_.value().dialect->close; text.substr(at).starts_with(closer)) {
      next = at + closer.size();
    } else if (text[at] != '}') {
      next = std::min(text.find_first_of("<>\n", next), text.size());
      if (text.substr(next).starts_with('>')) ++next;
      const std::optional<Tag> tag = read_tag(text.substr(at, next - at));
      if (!tag || tag->kind == Kind::kOther || !tag->may_end(tag->kind)) break;
    }
    begin = next;
  }
  return begin;
}

std::vector<HeldCalls::Piece> HeldCalls::judge(bool is_cut) {
  std::vector<Piece> only_text = {{0, text_.size()}};
  if (!has_calls()) return only_text;
  if (!is_cut) close_last_call();
  // Of several calls, any could be the one that quotes the rest.
  if (candidates_.size() == 1 && !had_calls_ && !candidates_[0].may_be_quoted && has_loose_end(0)) extend_only_call();
  for (size_t i = 0; i < candidates_.size(); ++i) {
    if (has_loose_end(i)) return only_text;
  }

  std::vector<Piece> pieces = {{0, candidates_[0].begin}};
  bool is_opener_shared = false;  // by the function before, with nothing between
  bool has_failed = false;
  for (size_t i = 0; i < candidates_.size(); ++i) {
    const Candidate& candidate = candidates_[i];
    const size_t end = candidate.end + gap_after(i).size();
    const size_t words = skip_spare_ends(candidate.end, end);
    const bool is_closed = candidate.closer && *candidate.closer < words;
    const bool has_words = !is_blank(slice(words, end));
    const bool is_marked = candidate.has_opener || is_closed || is_opener_shared;
    const bool may_be_enclosed = !candidate.has_opener || is_cut || last_quote_ > candidate.end;
    const bool is_example =
        candidate.quoting == Quoting::kSure || (candidate.quoting == Quoting::kIfClosed && may_be_enclosed);
    // The end that would show it to be quoted, or to go on, may have been cut off.
    const bool is_unsure = is_cut && (has_failed || (!is_closed && has_words));
    std::optional<ToolCall> call = is_marked && !is_example && !is_unsure ? parse(candidate) : std::nullopt;
    is_opener_shared = call && !candidate.closer && !has_words;
    has_failed |= !call;
    if (!call) {
      pieces.push_back({candidate.begin, end});
      continue;
    }
    pieces.push_back({candidate.begin, words, std::move(call)});
    const bool closes_late = candidate.closer && !is_closed;
    if (closes_late) pieces.push_back({words, *candidate.closer});
    pieces.push_back({closes_late ? skip_spare_ends(*candidate.closer, end) : words, end});
  }
  return pieces;
}

}  // namespace tf::host
