// Nothing is escaped in a value, so a tag in a body may be the call's own, a quoted one or a slip. A body is first read
// as sound, with the parameters that its values quote in pairs. Only if its tags do not pair up is it read as damaged.
#include "host/generation/tools/xml_call.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "host/generation/tools/blanks.h"
#include "host/generation/tools/tags.h"

namespace tf::host {
namespace {

using Kind = Tag::Kind;

std::string_view without_last_newline(std::string_view text) {
  return text.substr(0, text.size() - (text.ends_with('\n') ? 1 : 0));
}

// Whether a value's last line is an end tag of the model's own, though `</parameter>` follows. One that is indented or
// ends a sentence is not, nor is an exact one, which the value quotes.
bool may_end_twice(std::string_view key, std::string_view value) {
  const std::string_view line = value.substr(value.rfind('\n') + 1);
  const size_t begin = line.rfind('<') == std::string_view::npos ? 0 : line.rfind('<');
  const std::optional<Tag> tag = read_tag(line.substr(begin));
  if (!tag || !tag->is_end || tag->is_exact) return false;
  return begin == 0 || (tag->word == key && !is_blank(line[begin - 1]));
}

// One way to cut what lies between a function's tags into arguments.
class Reading {
 public:
  enum class Tags : uint8_t { kInPairs, kUnpaired };

  // `tags` lie within `text`, which ends where the last argument does.
  Reading(std::string_view text, std::span<const Tag> tags, const Signature& tool, Tags mode)
      : text_(text), tags_(tags), tool_(tool), is_paired_(mode == Tags::kInPairs) {
    while (next_ < tags_.size() && is_complete_) is_complete_ = read_argument();
  }

  bool is_complete() const { return is_complete_; }
  bool is_repaired() const { return is_repaired_ || (!is_paired_ && !tool_.declared.empty()); }
  bool lacks_last_end() const { return lacks_last_end_; }

  // Nothing if the text could as well mean others.
  std::optional<Members> arguments() const {
    if (!is_complete_ || is_ambiguous_ || (has_split_ && (has_doubled_end_ || has_stray_end_))) return std::nullopt;
    if (std::ranges::any_of(inner_, [this](const Tag* tag) { return may_be_swallowed(*tag); })) return std::nullopt;
    Members members;
    for (const std::string_view key : keys_) members.push_back({std::string(key), tool_.typed(key, values_.at(key))});
    // After such a line the opening tag of another argument may be missing.
    if (has_stray_end_line_ && !(is_paired_ && tool_.is_filled_by(members))) return std::nullopt;
    return members;
  }

 private:
  // What has been seen of the value that is being read.
  struct Value {
    const Tag* opener;
    size_t open_parameters = 0;
    bool has_function = false;
    bool has_stray_end = false;
    bool ends_in_strays = false;  // which may be the call's end, written twice
  };

  bool read_argument() {
    Value value{&tags_[next_++]};
    if (!value.opener->opens(Kind::kParameter) || !tags_[0].follows_tag) return false;
    is_repaired_ |= !value.opener->is_exact;
    for (; next_ < tags_.size(); ++next_) {
      const Tag& tag = tags_[next_];
      value.ends_in_strays &= tag.follows_tag;
      if (tag.ends(Kind::kParameter)) {
        if (read_end(value)) return true;
      } else if (tag.kind == Kind::kParameter && !tag.is_end) {
        if (read_opener(value)) return true;
      } else if (tag.kind == Kind::kFunction) {
        value.has_function |= !tag.is_end;
        value.ends_in_strays |= tag.ends(Kind::kFunction) && tag.starts_line && !value.has_function;
      }
    }
    lacks_last_end_ = true;
    if (!is_paired_) add_unended(value, text_.size());
    return !is_paired_;
  }

  // Whether the value ends before this tag, which is then the next argument's.
  bool read_opener(Value& value) {
    const Tag& tag = tags_[next_];
    const bool is_declared = tool_.declared.contains(tag.name);
    const bool is_again = &tag == value.opener + 1 && tag.follows_tag && tag.name == value.opener->name;
    is_ambiguous_ |= is_again && is_paired_;
    if (is_paired_ || !tag.starts_line || !(is_declared || tag.is_exact)) {
      if (is_paired_ && tag.word == "parameter") ++value.open_parameters;
      if (!tag.name.empty()) inner_.push_back(&tag);
      return false;
    }
    is_repaired_ = true;
    if (is_again) {
      value.opener = &tag;
      return false;
    }
    has_split_ = true;
    is_ambiguous_ |= !is_declared;
    add_unended(value, tag.begin);
    return true;
  }

  // An end tag, or a run of them, counts only where the next argument or nothing follows.
  bool read_end(Value& value) {
    if (value.open_parameters > 0) {
      --value.open_parameters;
      return false;
    }
    const Tag* first = &tags_[next_];
    const auto is_more = [](const Tag& tag) { return tag.kind == Kind::kParameter && tag.is_end && tag.follows_tag; };
    while (next_ + 1 < tags_.size() && is_more(tags_[next_ + 1])) ++next_;
    const Tag* last = &tags_[next_];
    const bool is_final = next_ + 1 == tags_.size();
    if (is_final ? !is_blank(text_.substr(last->end)) : !last[1].opens(Kind::kParameter) || !last[1].follows_tag) {
      has_stray_end_ = value.has_stray_end = true;
      has_stray_end_line_ |= first->starts_line;
      value.ends_in_strays = first->starts_line;
      return false;
    }
    // In a value on lines of its own, a tag that ends a sentence is a mention.
    const Tag* end = first;
    while (ends_line(*value.opener) && end != last && !end->starts_line) ++end;
    is_ambiguous_ |= value.ends_in_strays || (end != first && text_[first->begin - 1] != ' ');
    if (first->follows_tag && first[-1].ends(Kind::kParameter) && !inner_.empty()) last_pairs_.insert(inner_.back());
    has_doubled_end_ |= end != last;
    is_repaired_ |= end != last || !end->is_exact;
    add_ended(value, end->begin);
    ++next_;
    return true;
  }

  bool ends_line(const Tag& tag) const { return text_.substr(tag.end).starts_with('\n') || ends_in_crlf(tag); }
  // A tag that lacks its last bracket reaches to the line feed.
  bool ends_in_crlf(const Tag& tag) const {
    return text_.substr(tag.end).starts_with("\r\n") || text_.substr(tag.end - 1).starts_with("\r\n");
  }

  std::string_view text_of(const Value& value, size_t end) const {
    const size_t begin = ends_line(*value.opener) ? text_.find('\n', value.opener->end) + 1 : value.opener->end;
    return without_last_newline(text_.substr(begin, end - begin));
  }

  void add_ended(const Value& value, size_t end) {
    const std::string_view key = value.opener->name;
    const std::string_view whole = text_of(value, end);
    const std::string_view text =
        may_end_twice(key, whole) ? without_misspelled_end(key, whole).value_or(whole) : whole;
    if (text.size() < whole.size()) {
      is_repaired_ = has_doubled_end_ = true;
      // A piece of an XML file may end an element that it has not begun.
      is_ambiguous_ |= text.empty() || text.find("</") != std::string_view::npos;
    }
    add(*value.opener, text);
  }

  void add_unended(const Value& value, size_t end) {
    const std::optional<std::string_view> text = without_misspelled_end(value.opener->name, text_of(value, end));
    is_repaired_ = true;
    is_ambiguous_ |= !text || value.has_stray_end;
    add(*value.opener, text.value_or(""));
  }

  void add(const Tag& opener, std::string_view text) {
    if (ends_in_crlf(opener) && text.ends_with('\r')) text.remove_suffix(1);
    const auto [known, is_new] = values_.emplace(opener.name, text);
    if (is_new) keys_.push_back(known->first);
    is_ambiguous_ |= known->second != text;
  }

  // Whether an opening tag inside a value may be that of an argument which the call then lacks.
  bool may_be_swallowed(const Tag& tag) const {
    if (values_.contains(tag.name) || !(tool_.declared.empty() ? tag.is_exact : tool_.declared.contains(tag.name))) {
      return false;
    }
    const bool follows_end = tag.follows_tag && (&tag)[-1].is_end;
    const bool is_unpaired = !is_paired_ || tag.word != "parameter";
    // A pair at the end of a value is also what a dropped end tag and a doubled one would leave.
    const bool looks_real = is_unpaired ? ends_line(tag) || !ends_line(tags_[0]) : last_pairs_.contains(&tag);
    return tool_.required.contains(tag.name) || follows_end || looks_real;
  }

  std::string_view text_;
  std::span<const Tag> tags_;
  const Signature& tool_;
  bool is_paired_;
  size_t next_ = 0;

  std::vector<std::string_view> keys_;
  std::map<std::string_view, std::string_view> values_;
  std::vector<const Tag*> inner_;    // the opening tags that were taken for parts of values
  std::set<const Tag*> last_pairs_;  // those of them whose pairs end their values
  bool is_complete_ = true;
  bool is_ambiguous_ = false;
  bool is_repaired_ = false;
  bool has_split_ = false;  // a value ran into the next argument
  bool has_doubled_end_ = false;
  bool has_stray_end_ = false;
  bool has_stray_end_line_ = false;
  bool lacks_last_end_ = false;
};

// Removes the function's end tag from both, or any end tag that stands where only that could.
std::optional<Tag> take_function_end(std::string_view& text, std::span<const Tag>& tags) {
  if (tags.empty() || !is_blank(text.substr(tags.back().end))) return std::nullopt;
  const Tag& last = tags.back();
  const bool follows_value = tags.size() > 1 && last.follows_tag && tags[tags.size() - 2].ends(Kind::kParameter);
  if (!last.may_end(Kind::kFunction) && !(follows_value && last.kind == Kind::kOther)) return std::nullopt;
  text = text.substr(0, last.begin);
  tags = tags.first(tags.size() - 1);
  return last;
}

}  // namespace

std::optional<std::string_view> without_misspelled_end(std::string_view key, std::string_view value) {
  const std::string_view trimmed = value.substr(0, value.find_last_not_of(core::kAsciiSpace) + 1);
  const size_t last = trimmed.find_last_of("<\n");
  const size_t begin = last == std::string_view::npos ? 0 : last + (trimmed[last] == '\n' ? 1 : 0);
  const std::optional<Tag> tag = read_tag(trimmed.substr(begin));
  if (!tag || !(tag->is_end || tag->may_end(Kind::kParameter))) return value;
  const std::string_view before = value.substr(0, begin);
  const auto has_start = [&](char after) { return before.find("<" + tag->word + after) != std::string_view::npos; };
  if (has_start('>') || has_start(' ') || has_start('\n')) return value;  // it ends an element of the value
  if (tag->kind == Kind::kParameter || tag->word == key) return without_last_newline(before);
  if (tag->is_exact && before.find("<function=") != std::string_view::npos) return value;  // it ends a quoted call
  return std::nullopt;
}

std::optional<ToolCall> parse_xml_call(CallBody body, const Signatures& tools) {
  const std::vector<Tag> all = find_tags(body.text);
  if (all.empty() || !all[0].opens(Kind::kFunction) || !all[0].follows_tag) return std::nullopt;
  const Tag* head = all.data();
  const auto is_again = [&](const Tag& tag) { return tag.opens(Kind::kFunction) && tag.name == head->name; };
  while (head != &all.back() && head[1].follows_tag && is_again(head[1])) ++head;
  std::span<const Tag> tags(head + 1, all.data() + all.size());
  std::string_view text = body.text;
  const std::optional<Tag> end = take_function_end(text, tags);
  if (tags.empty() && !is_blank(text.substr(head->end))) return std::nullopt;

  static const Signature unknown;
  const Signature* offered = tools.find(head->name);
  const Signature& tool = offered != nullptr ? *offered : unknown;
  const Reading sound(text, tags, tool, Reading::Tags::kInPairs);
  const Reading reading = sound.is_complete() ? sound : Reading(text, tags, tool, Reading::Tags::kUnpaired);
  const std::optional<Members> arguments = reading.arguments();
  const bool has_exact_end = end && end->is_exact;
  if (!arguments || (!body.is_closed && (!has_exact_end || reading.lacks_last_end()))) return std::nullopt;
  // Without either end tag, a call in the last value is as likely to be the next one.
  if (!end && reading.lacks_last_end() && text.find("<function=", head->end) != std::string_view::npos) {
    return std::nullopt;
  }
  const bool is_damaged = body.is_damaged || reading.is_repaired() || !head->is_exact || !has_exact_end;
  if (is_damaged && (offered == nullptr || !tool.fits(*arguments))) return std::nullopt;
  return ToolCall{head->name, as_json_object(*arguments)};
}

}  // namespace tf::host
