#include "core/checkpoint/gguf_documents.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <utility>
#include <vector>

#include "core/checkpoint/gguf_file.h"
#include "core/checkpoint/gguf_tokenizer.h"

namespace tf::core {
namespace {

namespace json = boost::json;

// A file has room for few end tokens, so these end a reply in any vocabulary that has them as added tokens.
constexpr std::string_view kEndTokens[] = {"</s>",    "<|im_end|>",    "<|eot_id|>",      "<|eom_id|>",
                                           "<|end|>", "<|endoftext|>", "<|end_of_text|>", "<end_of_turn>"};

json::object tokenizer_config(const GgufFile& file) {
  const std::vector<GgufToken> tokens = read_tokens(file);
  json::object document;
  for (const auto& [role, key] : {std::pair{"bos", "bos_token"}, std::pair{"eos", "eos_token"},
                                  std::pair{"unknown", "unk_token"}, std::pair{"padding", "pad_token"}}) {
    if (const std::optional<int64_t> id = token_id(file, tokens, role)) document[key] = tokens[*id].text;
  }
  if (const json::value* mask = file.metadata().if_contains("tokenizer.ggml.mask_token_id"))
    document["mask_token_id"] = *mask;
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
  const std::vector<GgufToken> tokens = read_tokens(file);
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
  if (name == "tokenizer.json") return json::serialize(gguf_tokenizer(file));
  if (name == "tokenizer_config.json") return json::serialize(tokenizer_config(file));
  if (name == "generation_config.json") return json::serialize(generation_config(file));
  return std::nullopt;
}

}  // namespace tf::core
