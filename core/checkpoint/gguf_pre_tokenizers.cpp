#include "core/checkpoint/gguf_pre_tokenizers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/checkpoint/gguf_file.h"
#include "core/util/ascii.h"

namespace tf::core {
namespace {

constexpr std::string_view kTekken = R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
                                     R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
                                     R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kO200k =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kCl100k = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+)"
                                     R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+)"
                                    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+)"
                                     R"(|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kHanAndKana = R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)";
constexpr std::string_view kDeepSeekWords = R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
                                            R"(| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr GgufPreTokenizer kPreTokenizers[] = {
    {.names = "tekken pixtral", .patterns = {kTekken}, .ignore_merges = true, .adds_bos = true},
    {.names = "llama-bpe llama3 llama-v3", .patterns = {kCl100k}, .ignore_merges = true, .adds_bos = true},
    {.names = "dbrx smaug-bpe glm4 chatglm-bpe", .patterns = {kCl100k}},
    {.names = "qwen2 deepseek-r1-qwen", .patterns = {kQwen2}, .composes = true},
    {.names = "qwen35", .patterns = {kQwen35}, .composes = true},
    {.names = "gpt-4o llama4", .patterns = {kO200k}},
    {.names = "deepseek-v3", .patterns = {R"(\p{N}{1,3})", kHanAndKana, kDeepSeekWords}},
    {.names = "smollm starcoder refact", .patterns = {R"(\p{N})"}, .splits_as_gpt2 = true},
    {.names = "gpt-2 phi-2", .splits_as_gpt2 = true},
    {.names = "olmo mpt", .splits_as_gpt2 = true, .composes = true},
};

// A token that only one well-known vocabulary has at that id.
struct Landmark {
  size_t id;
  std::string_view text;
  std::string_view pre_tokenizer;
};

constexpr Landmark kLandmarks[] = {{999, "<SPECIAL_999>", "tekken"},
                                   {128000, "<|begin_of_text|>", "llama-bpe"},
                                   {151643, "<|endoftext|>", "qwen2"},
                                   {248044, "<|endoftext|>", "qwen35"}};

// Old files have no name, and a converter that does not recognise a tokenizer may write "default".
std::string_view name_of(const GgufFile& file, const std::vector<GgufToken>& tokens) {
  const std::string_view name = file.text("tokenizer.ggml.pre").value_or("");
  if (!name.empty() && name != "default") return name;
  for (const Landmark& landmark : kLandmarks) {
    if (landmark.id < tokens.size() && tokens[landmark.id].text == landmark.text) return landmark.pre_tokenizer;
  }
  return name;
}

}  // namespace

const GgufPreTokenizer& find_pre_tokenizer(const GgufFile& file, const std::vector<GgufToken>& tokens) {
  const std::string_view name = name_of(file, tokens);
  std::vector<std::string_view> known;
  for (const GgufPreTokenizer& candidate : kPreTokenizers) {
    for (std::string_view names = candidate.names; !names.empty();) {
      if (known.emplace_back(take_until(names, ' ')) == name) return candidate;
    }
  }
  file.refuse(fmt::format(R"(tokenizer.ggml.pre is "{}", but the supported pre-tokenizers are {})", name,
                          fmt::join(known, ", ")));
}

}  // namespace tf::core
