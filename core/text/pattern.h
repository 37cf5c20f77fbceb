#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace tf::core {

// A split pattern. tokenizer.json has them in Oniguruma's syntax, and PCRE2 runs them: a construct that the two read
// differently is rewritten, or refused by name with InputError.
class Pattern {
 public:
  Pattern(std::string_view source, bool literal);

  // Calls visit(begin, end) for each match in valid UTF-8, from left to right. Any thread may call it.
  void for_each_match(std::string_view text, const std::function<void(size_t, size_t)>& visit) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace tf::core
