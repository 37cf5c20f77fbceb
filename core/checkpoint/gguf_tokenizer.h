#pragma once

#include <boost/json/fwd.hpp>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace tf::core {

class GgufFile;

// Everything here throws InputError for a tokenizer that is damaged.

struct GgufToken {
  static constexpr int64_t kNormal = 1;
  static constexpr int64_t kUserDefined = 4;
  static constexpr int64_t kByte = 6;

  std::string_view text;
  int64_t type = kNormal;

  bool is_added() const { return type != kNormal && type != kByte; }
};

// Empty if the file has no tokenizer.
std::vector<GgufToken> read_tokens(const GgufFile& file);

// `role` is "bos", "eos", ...
std::optional<int64_t> token_id(const GgufFile& file, const std::vector<GgufToken>& tokens, std::string_view role);

// As a tokenizer.json. Also throws for a tokenizer of an unknown kind.
boost::json::object gguf_tokenizer(const GgufFile& file);

}  // namespace tf::core
