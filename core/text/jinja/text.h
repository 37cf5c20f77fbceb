#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "core/text/marked_text.h"

namespace tf::jinja {

enum class Origin : uint8_t { kTemplate, kUser };

// A UTF-8 string that knows each byte's origin. Positions are in bytes.
//
// It is a window on a shared buffer, so copies and substrings are free. A window that ends where the buffer's contents
// do appends into the spare room, which no other window can see: `x = x ~ y` in a loop is linear. A constructed Text
// has no spare room, and so may be shared between threads.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = Origin::kTemplate);

  std::string_view view() const;
  std::string str() const { return std::string(view()); }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Origin origin(size_t at) const;
  // kUser if any byte is.
  Origin origin() const;

  Text substr(size_t begin, size_t end) const;
  Text substr(size_t begin) const { return substr(begin, size_); }
  Text& append(const Text& other);
  Text& append(std::string_view bytes, Origin origin = Origin::kTemplate);

  // Set by the `safe` and `escape` filters. Even without autoescaping, `+` escapes what it joins to such a string.
  bool is_markup() const { return markup_; }
  Text as_markup(bool markup = true) const;

  core::MarkedText to_marked_text() const;

 private:
  struct Buffer;

  // Lengthens the window by `count` bytes and returns their position in the buffer.
  size_t grow(size_t count);

  std::shared_ptr<Buffer> buffer_;
  uint32_t offset_ = 0;
  uint32_t size_ = 0;
  bool markup_ = false;
};

}  // namespace tf::jinja
