#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tf::jinja {

struct Token {
  enum class Kind : uint8_t {
    kData,  // what lies between tags
    kOutputBegin,
    kOutputEnd,
    kBlockBegin,
    kBlockEnd,
    kName,
    kString,  // its escapes decoded
    kInteger,
    kFloat,
    kSymbol,
    kEnd,
  };

  Kind kind;
  int line;
  std::string text;
};

// Applies white space control, with trim_blocks and lstrip_blocks on, and drops comments. The last token is kEnd.
std::vector<Token> tokenize(std::string_view source);

}  // namespace tf::jinja
