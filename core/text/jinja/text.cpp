#include "core/text/jinja/text.h"

#include <algorithm>

#include "core/text/jinja/budget.h"
#include "core/text/jinja/error.h"

namespace tf::jinja {
namespace {

void check_size(size_t size) {
  if (size > kMaxTextBytes) throw Error("a string is longer than " + std::to_string(kMaxTextBytes >> 20) + " MiB");
}

}  // namespace

// Never reallocated, so views stay valid.
struct Text::Buffer {
  explicit Buffer(size_t room)
      : reservation(sizeof(Buffer) + 2 * room), bytes(new char[room]), origins(new Origin[room]), capacity(room) {}

  Reservation reservation;
  std::unique_ptr<char[]> bytes;
  std::unique_ptr<Origin[]> origins;
  size_t capacity;
  size_t used = 0;
};

Text::Text(std::string_view bytes, Origin origin) {
  if (bytes.empty()) return;
  check_size(bytes.size());
  buffer_ = std::make_shared<Buffer>(bytes.size());
  append(bytes, origin);
}

std::string_view Text::view() const {
  return empty() ? std::string_view("") : std::string_view(&buffer_->bytes[offset_], size_);
}

Origin Text::origin(size_t at) const { return buffer_->origins[offset_ + at]; }

Origin Text::origin() const {
  if (empty()) return Origin::kTemplate;
  const Origin* first = &buffer_->origins[offset_];
  return *std::max_element(first, first + size_);
}

Text Text::substr(size_t begin, size_t end) const {
  Text part = *this;
  part.offset_ += begin;
  part.size_ = end - begin;
  return part;
}

size_t Text::grow(size_t count) {
  const size_t size = size_ + count;
  check_size(size);
  if (!buffer_ || offset_ + size_ != buffer_->used || offset_ + size > buffer_->capacity) {
    auto larger = std::make_shared<Buffer>(std::min(2 * size + 16, kMaxTextBytes));
    if (!empty()) {
      std::copy_n(&buffer_->bytes[offset_], size_, larger->bytes.get());
      std::copy_n(&buffer_->origins[offset_], size_, larger->origins.get());
    }
    buffer_ = std::move(larger);
    offset_ = 0;
  }
  size_ = size;
  buffer_->used = offset_ + size;
  return buffer_->used - count;
}

Text& Text::append(const Text& other) {
  if (other.empty()) return *this;
  Text source = other.as_markup(markup_);  // a copy, as `other` may be this
  if (empty()) return *this = std::move(source);
  const size_t at = grow(source.size_);
  std::copy_n(&source.buffer_->bytes[source.offset_], source.size_, &buffer_->bytes[at]);
  std::copy_n(&source.buffer_->origins[source.offset_], source.size_, &buffer_->origins[at]);
  return *this;
}

Text& Text::append(std::string_view bytes, Origin origin) {
  if (bytes.empty()) return *this;
  const size_t at = grow(bytes.size());
  std::copy_n(bytes.data(), bytes.size(), &buffer_->bytes[at]);
  std::fill_n(&buffer_->origins[at], bytes.size(), origin);
  return *this;
}

Text Text::as_markup(bool markup) const {
  Text copy = *this;
  copy.markup_ = markup;
  return copy;
}

core::MarkedText Text::to_marked_text() const {
  core::MarkedText marked{str(), {}};
  for (size_t at = 0; at < size_; ++at) {
    if (origin(at) != Origin::kUser) continue;
    if (marked.user_spans.empty() || marked.user_spans.back().end != at) marked.user_spans.push_back({at, at});
    marked.user_spans.back().end = at + 1;
  }
  return marked;
}

}  // namespace tf::jinja
