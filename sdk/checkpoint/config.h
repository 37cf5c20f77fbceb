#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "abi/checkpoint.h"

namespace boost::json {
class value;
}

namespace tf::sdk {

// No width, count or vocabulary is larger. The product of two is safe in 64 bits.
inline constexpr uint32_t kMaxSize = 1U << 24;

inline bool is_gguf(const tf_checkpoint& checkpoint) { return std::string_view(checkpoint.format) == "gguf"; }

// A value in a JSON file, which knows its own path so that every error names it. Null counts as absent.
class Config {
 public:
  static Config parse(std::string_view text, const std::string& file);
  // Nothing if the checkpoint has no such file. A GGUF's config.json is its metadata.
  static std::optional<Config> read(const tf_checkpoint& checkpoint, const char* file);

  bool is_list() const;
  bool has(std::string_view key) const { return find(key).has_value(); }
  std::optional<Config> find(std::string_view key) const;
  Config at(std::string_view key) const;
  std::vector<Config> items() const;
  std::vector<std::pair<std::string_view, Config>> members() const;

  uint32_t as_integer(uint32_t least, uint32_t most) const;
  // Also reads {"__float__": "Infinity"}, as transformers writes it.
  double as_number() const;
  bool as_flag() const;
  std::string as_text() const;

  // A member, or `fallback` if it is absent; with no fallback it is required.
  uint32_t size(std::string_view key, std::optional<uint32_t> fallback = {}) const;  // 1 to kMaxSize
  double positive(std::string_view key, std::optional<double> fallback = {}) const;  // also once rounded to a float
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, const std::optional<std::string>& fallback = {}) const;

  // For settings that only work one way: each throws TF_UNSUPPORTED if the member is there and says otherwise.
  void require_off(std::string_view key) const;
  void require_text(std::string_view key, std::string_view supported) const;
  void require_absent(std::string_view key) const;
  // Throws TF_BAD_CHECKPOINT unless one setting's value is a multiple of another's.
  void require_multiple(std::string_view key, uint32_t value, std::string_view divisor_key, uint32_t divisor) const;

  // Throws "FILE: PATH is VALUE, but `reason`".
  [[noreturn]] void refuse(tf_status status, std::string_view reason) const;

 private:
  Config(std::shared_ptr<const boost::json::value> value, std::string path);
  Config child(const boost::json::value& value, std::string path) const;
  std::string path_of(std::string_view key) const;

  std::shared_ptr<const boost::json::value> value_;  // shares ownership of the whole document
  std::string path_;                                 // "config.json:" or "config.json: llm_config.hidden_size"
};

}  // namespace tf::sdk
