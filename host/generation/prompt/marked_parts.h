#pragma once

#include <algorithm>
#include <cstddef>

#include "core/text/marked_text.h"

namespace tf::host {

// Whether any of these bytes is the user's.
inline bool is_users(const core::MarkedText& text, size_t begin, size_t end) {
  const auto span = std::ranges::upper_bound(text.user_spans, begin, {}, &core::MarkedText::Span::end);
  return span != text.user_spans.end() && span->begin < end;
}

inline void append_slice(core::MarkedText& to, const core::MarkedText& from, size_t begin, size_t end) {
  if (begin == end) return;
  const size_t base = to.text.size();
  to.text.append(from.text, begin, end - begin);
  auto span = std::ranges::upper_bound(from.user_spans, begin, {}, &core::MarkedText::Span::end);
  for (; span != from.user_spans.end() && span->begin < end; ++span) {
    to.user_spans.push_back({base + std::max(span->begin, begin) - begin, base + std::min(span->end, end) - begin});
  }
}

inline core::MarkedText slice(const core::MarkedText& text, size_t begin, size_t end) {
  core::MarkedText part;
  append_slice(part, text, begin, end);
  return part;
}

}  // namespace tf::host
