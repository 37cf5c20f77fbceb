#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "core/checkpoint/gguf_tokenizer.h"

namespace tf::core {

// A GGUF names its byte-level pre-tokenizer and does not spell it out. This is what the original tokenizer.json says.
struct GgufPreTokenizer {
  std::string_view names;                         // with spaces between them
  std::array<std::string_view, 3> patterns = {};  // each splits the pieces of the one before
  bool splits_as_gpt2 = false;                    // after those, by ByteLevel's own pattern
  bool composes = false;                          // to NFC, first of all
  bool ignore_merges = false;
  bool adds_bos = false;  // unless the file says
};

// Throws InputError if it is unknown.
const GgufPreTokenizer& find_pre_tokenizer(const GgufFile& file, const std::vector<GgufToken>& tokens);

}  // namespace tf::core
