#include "core/text/chat/hidden_marks.h"

#include <algorithm>
#include <random>
#include <string_view>
#include <utility>

namespace tf::core {
namespace {

namespace json = boost::json;

constexpr const char* kTexts[] = {"content", "reasoning_content"};

// Null unless the message is an assistant's, and has a string there.
const json::string* assistants_text(const json::value& message, const char* key) {
  const json::object* members = message.if_object();
  if (members == nullptr || !members->contains("role") || members->at("role") != "assistant") return nullptr;
  return members->contains(key) ? members->at(key).if_string() : nullptr;
}

// Spans follow the text that they cover.
void replace_all(MarkedText& marked, std::string_view from, std::string_view to) {
  if (from.empty()) return;
  std::string text;
  std::vector<size_t> ends;  // of what was replaced
  size_t copied = 0;
  for (size_t at = 0; (at = marked.text.find(from, copied)) != std::string::npos; ends.push_back(copied)) {
    text.append(marked.text, copied, at - copied).append(to);
    copied = at + from.size();
  }
  marked.text = std::move(text.append(marked.text, copied));
  const auto moved = [&](size_t offset) {
    const auto before = static_cast<size_t>(std::ranges::upper_bound(ends, offset) - ends.begin());
    return offset - before * from.size() + before * to.size();
  };
  for (MarkedText::Span& span : marked.user_spans) span = {moved(span.begin), moved(span.end)};
}

}  // namespace

HiddenMarks::HiddenMarks(const json::array& messages, const std::vector<std::string>& marks)
    : given_(messages), marks_(marks) {
  for (size_t i = 0; i < messages.size(); ++i) {
    for (const char* key : kTexts) {
      const json::string* text = assistants_text(messages[i], key);
      const auto is_in_text = [&](const std::string& mark) {
        return !mark.empty() && text->find(mark) != json::string::npos;
      };
      if (text == nullptr || std::ranges::none_of(marks, is_in_text)) continue;
      if (!disguised_) disguised_ = messages;
      (*disguised_)[i].at(key) = disguise(*text);
    }
  }
}

std::string HiddenMarks::disguise(std::string_view text) {
  MarkedText disguised{std::string(text), {}};
  for (size_t i = 0; i < marks_.size(); ++i) {
    if (i == disguises_.size()) disguises_.push_back(fresh_word());
    replace_all(disguised, marks_[i], disguises_[i]);
  }
  return std::move(disguised.text);
}

MarkedText HiddenMarks::restore(MarkedText rendered) const {
  for (size_t i = 0; i < disguises_.size(); ++i) replace_all(rendered, disguises_[i], marks_[i]);
  return rendered;
}

std::string fresh_word() {
  thread_local std::random_device entropy;
  return "[" + std::to_string(entropy()) + "." + std::to_string(entropy()) + "]";
}

}  // namespace tf::core
