#include "host/generation/prompt/markers.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/value.hpp>
#include <utility>

#include "core/text/chat/hidden_marks.h"
#include "host/generation/prompt/marked_parts.h"

namespace tf::host {
namespace {

namespace json = boost::json;

using core::fresh_word;

std::string replace_all(std::string_view text, const std::string& from, const std::string& to) {
  std::string result;
  for (size_t at = 0; !from.empty() && (at = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

}  // namespace

Markers::Markers(std::array<std::string, 2> markers, const std::vector<core::Media>& media) {
  for (size_t kind = 0; kind < kinds_.size(); ++kind) {
    kinds_[kind] = {std::move(markers[kind]), fresh_word(), fresh_word(), {}};
  }
  for (size_t i = 0; i < media.size(); ++i) kinds_[static_cast<size_t>(media[i].kind)].media.push_back(i);
}

void Markers::hide_typed(json::array& messages) const {
  for (json::value& message : messages) {
    json::array* parts = message.at("content").if_array();
    if (parts == nullptr) continue;
    for (json::value& part : *parts) {
      json::value* text = part.as_object().if_contains("text");
      if (text == nullptr) continue;
      for (const Kind& kind : kinds_) *text = replace_all(text->as_string(), kind.marker, kind.disguise);
    }
  }
}

void Markers::flatten(json::array& messages, std::string_view role) const {
  for (json::value& message : messages) {
    json::value& content = message.at("content");
    if (message.at("role").as_string() != role || !content.is_array()) continue;
    std::string text;
    for (const json::value& part : content.get_array()) {
      const std::string_view type = part.at("type").as_string();
      if (type == "text") text += part.at("text").as_string();
      for (size_t kind = 0; kind < kinds_.size(); ++kind) {
        if (type == core::name_of(static_cast<core::MediaKind>(kind))) text += kinds_[kind].stand_in;
      }
    }
    content = text;
  }
}

std::string Markers::miscount(const core::MarkedText& text) const {
  const std::vector<Hit> hits = find(text);
  for (size_t kind = 0; kind < kinds_.size(); ++kind) {
    const size_t written = std::ranges::count_if(hits, [&](const Hit& hit) { return hit.kind == kind && !hit.typed; });
    if (written == kinds_[kind].media.size()) continue;
    return fmt::format("the chat template wrote {} of the marker {}, where the messages' {} parts need {}", written,
                       kinds_[kind].marker, core::name_of(static_cast<core::MediaKind>(kind)),
                       kinds_[kind].media.size());
  }
  return {};
}

ExpandedText Markers::expand(const core::MarkedText& text) const {
  ExpandedText expanded;
  core::MarkedText& out = expanded.text;
  std::array<size_t, 2> used{};
  size_t copied = 0;
  for (const Hit& hit : find(text)) {
    const Kind& kind = kinds_[hit.kind];
    if (hit.offset < copied || (!hit.typed && used[hit.kind] == kind.media.size())) continue;
    append_slice(out, text, copied, hit.offset);
    copied = hit.offset + hit.size;
    if (hit.typed) {
      append_slice(out, {kind.marker, {{0, kind.marker.size()}}}, 0, kind.marker.size());
      continue;
    }
    const size_t media = kind.media[used[hit.kind]++];
    uint32_t first_row = 0;
    for (const core::LayoutSpan& span : layouts_[media]) {
      out.text += span.text;
      if (span.rows > 0) expanded.gaps.push_back({out.text.size(), media, first_row, span.rows});
      first_row += span.rows;
    }
  }
  append_slice(out, text, copied, text.text.size());
  return expanded;
}

std::vector<Markers::Hit> Markers::find(const core::MarkedText& text) const {
  std::vector<Hit> hits;
  for (size_t index = 0; index < kinds_.size(); ++index) {
    const Kind& kind = kinds_[index];
    if (kind.marker.empty()) continue;
    for (const std::string* word : {&kind.marker, &kind.stand_in, &kind.disguise}) {
      for (size_t at = text.text.find(*word); at != std::string::npos; at = text.text.find(*word, at + word->size())) {
        if (word == &kind.marker && is_users(text, at, at + word->size())) continue;
        hits.push_back({at, word->size(), index, word == &kind.disguise});
      }
    }
  }
  std::ranges::sort(hits, {}, &Hit::offset);
  return hits;
}

}  // namespace tf::host
