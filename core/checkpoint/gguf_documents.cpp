#include "core/checkpoint/gguf_documents.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <utility>
#include <vector>

#include "core/checkpoint/gguf_file.h"

namespace tf::core {
namespace {

namespace json = boost::json;

// A GGUF names its pre-tokenizer and does not spell it out.
struct PreTokenizer {
  std::string_view name;
  std::string_view pattern;  // may be empty
  bool splits_as_gpt2;       // after that, by ByteLevel's own pattern
  bool ignore_merges;
  bool adds_bos;  // unless the file says
};

constexpr std::string_view kTekkenPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr PreTokenizer kPreTokenizers[] = {
    {"tekken", kTekkenPattern, false, true, true},
    {"pixtral", kTekkenPattern, false, true, true},
    {"llama-bpe",
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
     false, true, true},
    {"smollm", R"(\p{N})", true, false, false},
    {"gpt-2", "", true, false, false},
};

// A file has room for few end tokens, so these end a reply in any vocabulary that has them as added tokens.
constexpr std::string_view kEndTokens[] = {"</s>",    "<|im_end|>",    "<|eot_id|>",      "<|eom_id|>",
                                           "<|end|>", "<|endoftext|>", "<|end_of_text|>", "<end_of_turn>"};

constexpr int64_t kNormalType = 1;
constexpr int64_t kUserDefinedType = 4;
constexpr int64_t kByteType = 6;

struct Token {
  std::string_view text;
  int64_t type = kNormalType;

  bool is_added() const { return type != kNormalType && type != kByteType; }
};

// Empty if the file has no tokenizer.
std::vector<Token> read_tokens(const GgufFile& file) {
  const json::array* texts = file.list("tokenizer.ggml.tokens");
  if (texts == nullptr) return {};
  const json::array* types = file.list("tokenizer.ggml.token_type");
  if (types != nullptr && types->size() != texts->size()) {
    file.refuse(fmt::format("tokenizer.ggml.token_type has {} items for {} tokens", types->size(), texts->size()));
  }
  std::vector<Token> tokens;
  for (size_t id = 0; id < texts->size(); ++id) {
    if (!(*texts)[id].is_string()) file.refuse("tokenizer.ggml.tokens must be a list of texts");
    if (types != nullptr && !(*types)[id].is_int64())
      file.refuse("tokenizer.ggml.token_type must be a list of numbers");
    tokens.push_back({(*texts)[id].get_string(), types != nullptr ? (*types)[id].get_int64() : kNormalType});
  }
  return tokens;
}

// `role` is "bos", "eos", ...
std::optional<int64_t> token_id(const GgufFile& file, const std::vector<Token>& tokens, std::string_view role) {
  const std::string key = fmt::format("tokenizer.ggml.{}_token_id", role);
  const std::optional<uint64_t> id = file.whole_number(key);
  if (id && *id >= tokens.size())
    file.refuse(fmt::format("{} is {}, but there are {} tokens", key, *id, tokens.size()));
  return id;
}

const PreTokenizer& find_pre_tokenizer(const GgufFile& file) {
  const std::string_view model = file.text("tokenizer.ggml.model").value_or("");
  if (model != "gpt2") {
    file.refuse(fmt::format(R"(tokenizer.ggml.model is "{}"{}, but only "gpt2" (byte-level BPE) is supported)", model,
                            model == "llama" ? " (SentencePiece, as in Llama 2 and Mistral 7B)" : ""));
  }
  const std::string_view name = file.text("tokenizer.ggml.pre").value_or("");
  std::vector<std::string_view> known;
  for (const PreTokenizer& candidate : kPreTokenizers) {
    if (candidate.name == name) return candidate;
    known.push_back(candidate.name);
  }
  file.refuse(fmt::format(R"(tokenizer.ggml.pre is "{}", but the supported pre-tokenizers are {})", name,
                          fmt::join(known, ", ")));
}

json::object pre_tokenizer_steps(const PreTokenizer& pre) {
  json::array steps;
  if (!pre.pattern.empty()) {
    steps.push_back(
        json::object{{"type", "Split"}, {"pattern", json::object{{"Regex", pre.pattern}}}, {"behavior", "Isolated"}});
  }
  steps.push_back(json::object{{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", pre.splits_as_gpt2}});
  return {{"type", "Sequence"}, {"pretokenizers", std::move(steps)}};
}

json::object post_processor(const GgufFile& file, const std::vector<Token>& tokens, const PreTokenizer& pre) {
  json::array single;
  json::object named;
  const auto add = [&](std::string_view role, bool by_default) {
    const std::optional<int64_t> id = token_id(file, tokens, role);
    if (!id || !file.flag(fmt::format("tokenizer.ggml.add_{}_token", role)).value_or(by_default)) return;
    single.push_back(json::object{{"SpecialToken", json::object{{"id", role}}}});
    named[role].emplace_object()["ids"].emplace_array().emplace_back(*id);
  };
  add("bos", pre.adds_bos);
  single.push_back(json::object{{"Sequence", json::object{{"id", "A"}}}});
  add("eos", false);
  return {{"type", "TemplateProcessing"}, {"single", std::move(single)}, {"special_tokens", std::move(named)}};
}

json::object tokenizer(const GgufFile& file) {
  const std::vector<Token> tokens = read_tokens(file);
  if (tokens.empty()) file.refuse("there is no tokenizer: tokenizer.ggml.tokens is missing");
  const PreTokenizer& pre = find_pre_tokenizer(file);
  const json::array* merges = file.list("tokenizer.ggml.merges");
  if (merges == nullptr) file.refuse("tokenizer.ggml.merges is missing");

  json::object vocabulary(tokens.size());
  json::array added;
  for (size_t id = 0; id < tokens.size(); ++id) {
    const Token& token = tokens[id];
    if (!token.is_added()) {
      vocabulary[token.text] = id;
      continue;
    }
    added.push_back(json::object{
        {"id", id}, {"content", token.text}, {"special", token.type != kUserDefinedType}, {"normalized", false}});
    // A merge may name it. Its text is literal, which is the vocabulary's spelling only within ASCII.
    if (std::ranges::all_of(token.text, [](unsigned char c) { return c < 0x80; })) vocabulary.emplace(token.text, id);
  }
  json::object document;
  json::object& model = document["model"].emplace_object();
  model["type"] = "BPE";
  model["ignore_merges"] = pre.ignore_merges;
  model["vocab"] = std::move(vocabulary);
  model["merges"] = *merges;
  document["added_tokens"] = std::move(added);
  document["pre_tokenizer"] = pre_tokenizer_steps(pre);
  document["post_processor"] = post_processor(file, tokens, pre);
  return document;
}

json::object tokenizer_config(const GgufFile& file) {
  const std::vector<Token> tokens = read_tokens(file);
  json::object document;
  for (const auto& [role, key] : {std::pair{"bos", "bos_token"}, std::pair{"eos", "eos_token"},
                                  std::pair{"unknown", "unk_token"}, std::pair{"padding", "pad_token"}}) {
    if (const std::optional<int64_t> id = token_id(file, tokens, role)) document[key] = tokens[*id].text;
  }
  json::array& templates = document["chat_template"].emplace_array();
  for (const auto& [key, name] :
       {std::pair{"tokenizer.chat_template", "default"}, std::pair{"tokenizer.chat_template.tool_use", "tool_use"}}) {
    if (const auto source = file.text(key)) templates.push_back(json::object{{"name", name}, {"template", *source}});
  }
  return document;
}

json::object generation_config(const GgufFile& file) {
  json::object document;
  for (const auto& [name, key] : kGgufSamplingKeys) {
    if (const json::value* value = file.metadata().if_contains(key)) document[name] = *value;
  }
  const std::vector<Token> tokens = read_tokens(file);
  json::array& ends = document["eos_token_id"].emplace_array();
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const std::optional<int64_t> id = token_id(file, tokens, role)) ends.emplace_back(*id);
  }
  for (size_t id = 0; id < tokens.size(); ++id) {
    if (tokens[id].is_added() && std::ranges::count(kEndTokens, tokens[id].text) != 0) ends.emplace_back(id);
  }
  return document;
}

json::object config(const GgufFile& file) {
  json::object document;
  for (const json::key_value_pair& item : file.metadata()) {
    if (!item.key().starts_with("tokenizer.")) document.insert(item);
  }
  return document;
}

}  // namespace

std::optional<std::string> gguf_document(const GgufFile& file, std::string_view name) {
  if (name == "config.json") return json::serialize(config(file));
  if (name == "tokenizer.json") return json::serialize(tokenizer(file));
  if (name == "tokenizer_config.json") return json::serialize(tokenizer_config(file));
  if (name == "generation_config.json") return json::serialize(generation_config(file));
  return std::nullopt;
}

}  // namespace tf::core
