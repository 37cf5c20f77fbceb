// The tags of the XML dialect, as models write them and nearly write them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tf::host {

inline constexpr size_t kMostTagBytes = 320;

struct Tag {
  // By the word that it has, or is a slip of the pen away from.
  enum class Kind : uint8_t { kOther, kCall, kFunction, kParameter };

  bool opens(Kind wanted) const { return kind == wanted && !is_end && !name.empty(); }
  // Also one that has lost its slash.
  bool may_end(Kind wanted) const { return kind == wanted && (is_end || name.empty()); }
  bool ends(Kind wanted) const { return kind == wanted && is_end && is_exact; }

  Kind kind = Kind::kOther;
  bool is_end = false;
  bool is_exact = false;  // as a chat template writes it
  std::string word;
  std::string name;

  // Where a TagFinder found it.
  size_t begin = 0;
  size_t end = 0;
  bool starts_line = false;
  bool follows_tag = false;  // only white space lies between it and the tag before, or the text's start
};

// `text` is one tag, which may lack a bracket. Nothing unless it is like one of the dialect's, or is any end tag.
std::optional<Tag> read_tag(std::string_view text);

// Follows the calls that a value quotes, whose tags are not those of the call that holds it. It has few states, since
// a strict tool's masks are remembered by them.
class Quotes {
 public:
  void push(char byte);
  // The last byte was part of a quoted function.
  bool covers() const { return functions_ > 0 || has_just_closed_; }
  // An end tag that came now would be a quoted one's.
  bool awaits_end() const { return functions_ > 0 || parameters_ > 0; }
  bool follows_head() const { return head_ == Head::kAfter; }
  uint64_t key() const;

 private:
  // Of a function's tag, which is only a mention unless a parameter or its end comes next.
  enum class Head : uint8_t { kNone, kInside, kAfter };

  void take_tag();

  std::string tag_;  // the start of one that matters
  Head head_ = Head::kNone;
  bool is_line_start_ = true;
  bool tag_starts_line_ = false;
  bool has_just_closed_ = false;
  uint32_t functions_ = 0;
  uint32_t parameters_ = 0;  // on lines of their own, outside any function
};

// Finds the tags of a text as it comes, but for those of the calls that its values quote.
class TagFinder {
 public:
  // The tag that this byte ends, or shows to have ended.
  std::optional<Tag> push(char byte);
  // The same for the end of the text, or of a part of it.
  std::optional<Tag> finish();

  bool has_parameter() const { return has_parameter_; }
  bool is_after_tag() const { return !has_words_ && pending_.empty(); }

 private:
  std::string pending_;  // from a "<", or from a line's first word
  size_t pending_begin_ = 0;
  bool pending_starts_line_ = false;
  size_t length_ = 0;
  bool is_line_start_ = true;
  bool has_words_ = false;  // since the last tag
  bool has_parameter_ = false;
  Quotes quotes_;
};

std::vector<Tag> find_tags(std::string_view text);

}  // namespace tf::host
