#include "core/checkpoint/gguf_tokenizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/json/value.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <tuple>
#include <utility>

#include "core/checkpoint/gguf_file.h"
#include "core/checkpoint/gguf_pre_tokenizers.h"
#include "core/text/normalizer.h"

namespace tf::core {
namespace {

namespace json = boost::json;
using Tokens = std::vector<GgufToken>;

constexpr const char* kSpaceMark = "\u2581";
// Every cut of a token is looked up, which is quadratic in its length.
constexpr size_t kMaxPieceBytes = 256;

json::object sequence(const char* key, json::array steps) { return {{"type", "Sequence"}, {key, std::move(steps)}}; }

json::object replacement(const char* from, const char* to) {
  return {{"type", "Replace"}, {"pattern", json::object{{"String", from}}}, {"content", to}};
}

json::object post_processor(const GgufFile& file, const Tokens& tokens, bool adds_bos) {
  json::array single;
  json::object named;
  const auto add = [&](std::string_view role, bool by_default) {
    const std::optional<int64_t> id = token_id(file, tokens, role);
    if (!id || !file.flag(fmt::format("tokenizer.ggml.add_{}_token", role)).value_or(by_default)) return;
    single.push_back(json::object{{"SpecialToken", json::object{{"id", role}}}});
    named[role].emplace_object()["ids"].emplace_array().emplace_back(*id);
  };
  add("bos", adds_bos);
  single.push_back(json::object{{"Sequence", json::object{{"id", "A"}}}});
  add("eos", false);
  return {{"type", "TemplateProcessing"}, {"single", std::move(single)}, {"special_tokens", std::move(named)}};
}

json::array added_tokens(const Tokens& tokens) {
  json::array added;
  for (size_t id = 0; id < tokens.size(); ++id) {
    if (!tokens[id].is_added()) continue;
    const bool special = tokens[id].type != GgufToken::kUserDefined;
    added.push_back(
        json::object{{"id", id}, {"content", tokens[id].text}, {"special", special}, {"normalized", false}});
  }
  return added;
}

// An added token is in it too, since a merge may name it. Its text is literal, and not yet the vocabulary's spelling.
json::object vocabulary(const Tokens& tokens, bool byte_level) {
  json::object ids(tokens.size());
  for (size_t id = 0; id < tokens.size(); ++id) {
    const GgufToken& token = tokens[id];
    if (!token.is_added()) {
      ids[token.text] = id;
    } else if (!byte_level) {
      ids.emplace(replace_all(token.text, {" ", kSpaceMark}), id);
    } else if (std::ranges::all_of(token.text, [](unsigned char c) { return c < 0x80; })) {
      ids.emplace(token.text, id);
    }
  }
  return ids;
}

// Some converters give all tokens one score. SentencePiece's ids are in the order of its scores.
std::vector<double> read_scores(const GgufFile& file, size_t count) {
  const json::array* listed = file.list("tokenizer.ggml.scores");
  if (listed == nullptr) file.refuse("tokenizer.ggml.scores and tokenizer.ggml.merges are both missing");
  if (listed->size() != count || !std::ranges::all_of(*listed, &json::value::is_number)) {
    file.refuse(fmt::format("tokenizer.ggml.scores must have a finite number for each of the {} tokens", count));
  }
  const bool all_equal = std::ranges::adjacent_find(*listed, std::not_equal_to()) == listed->end();
  std::vector<double> scores(count);
  for (size_t id = 0; id < count; ++id)
    scores[id] = all_equal ? -static_cast<double>(id) : (*listed)[id].to_number<double>();
  return scores;
}

// SentencePiece joins any two tokens that spell a third, the best-scoring first. Of equals it takes the leftmost, so a
// run of spaces grows from its start; putting the longer parts first does the same.
json::array merges_by_score(const GgufFile& file, const Tokens& tokens) {
  const std::vector<double> scores = read_scores(file, tokens.size());
  boost::unordered_flat_map<std::string_view, size_t> ids;
  for (size_t id = 0; id < tokens.size(); ++id) {
    if (tokens[id].type != GgufToken::kNormal) continue;
    if (tokens[id].text.size() > kMaxPieceBytes)
      file.refuse(fmt::format("token {} is over {} bytes", id, kMaxPieceBytes));
    ids[tokens[id].text] = id;
  }
  struct Cut {
    size_t id;
    std::string_view left;
    std::string_view right;
  };
  std::vector<Cut> cuts;
  for (const auto& [text, id] : ids) {
    for (size_t at = 1; at < text.size(); ++at) {
      const Cut cut{id, text.substr(0, at), text.substr(at)};
      if (ids.contains(cut.left) && ids.contains(cut.right)) cuts.push_back(cut);
    }
  }
  std::ranges::sort(cuts, std::greater(), [&](const Cut& cut) {
    return std::tuple(scores[cut.id], cut.left.size(), cut.right.size(), tokens.size() - cut.id);
  });
  json::array merges;
  merges.reserve(cuts.size());
  for (const Cut& cut : cuts) merges.push_back(json::array{json::string(cut.left), json::string(cut.right)});
  return merges;
}

json::object byte_level(const GgufFile& file, const Tokens& tokens) {
  const GgufPreTokenizer& pre = find_pre_tokenizer(file, tokens);
  const json::array* merges = file.list("tokenizer.ggml.merges");
  if (merges == nullptr) file.refuse("tokenizer.ggml.merges is missing");
  json::array steps;
  for (const std::string_view pattern : pre.patterns) {
    if (pattern.empty()) continue;
    steps.push_back(
        json::object{{"type", "Split"}, {"pattern", json::object{{"Regex", pattern}}}, {"behavior", "Isolated"}});
  }
  steps.push_back(json::object{{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", pre.splits_as_gpt2}});

  json::object document;
  document["model"].emplace_object()["ignore_merges"] = pre.ignore_merges;
  document["model"].get_object()["merges"] = *merges;
  if (pre.composes) document["normalizer"] = json::object{{"type", "NFC"}};
  document["pre_tokenizer"] = sequence("pretokenizers", std::move(steps));
  document["post_processor"] = post_processor(file, tokens, pre.adds_bos);
  return document;
}

// As in llama.cpp, the space goes before the text and after each added token in it.
json::object sentence_piece(const GgufFile& file, const Tokens& tokens, bool usually_adds_space) {
  json::array normalizers;
  normalizers.push_back(replacement(" ", kSpaceMark));
  json::array decoders{replacement(kSpaceMark, " "), json::object{{"type", "ByteFallback"}},
                       json::object{{"type", "Fuse"}}};
  if (file.flag("tokenizer.ggml.add_space_prefix").value_or(usually_adds_space)) {
    normalizers.push_back(json::object{{"type", "Prepend"}, {"prepend", kSpaceMark}});
    decoders.push_back(json::object{{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  }
  const json::array* merges = file.list("tokenizer.ggml.merges");

  json::object document;
  document["model"].emplace_object()["byte_fallback"] = true;
  document["model"].get_object()["merges"] = merges != nullptr ? *merges : merges_by_score(file, tokens);
  document["normalizer"] = sequence("normalizers", std::move(normalizers));
  document["decoder"] = sequence("decoders", std::move(decoders));
  document["post_processor"] = post_processor(file, tokens, true);
  return document;
}

}  // namespace

std::vector<GgufToken> read_tokens(const GgufFile& file) {
  const json::array* texts = file.list("tokenizer.ggml.tokens");
  if (texts == nullptr) return {};
  const json::array* types = file.list("tokenizer.ggml.token_type");
  if (types != nullptr && types->size() != texts->size()) {
    file.refuse(fmt::format("tokenizer.ggml.token_type has {} items for {} tokens", types->size(), texts->size()));
  }
  std::vector<GgufToken> tokens;
  for (size_t id = 0; id < texts->size(); ++id) {
    if (!(*texts)[id].is_string()) file.refuse("tokenizer.ggml.tokens must be a list of texts");
    if (types != nullptr && !(*types)[id].is_int64())
      file.refuse("tokenizer.ggml.token_type must be a list of numbers");
    tokens.push_back({(*texts)[id].get_string(), types != nullptr ? (*types)[id].get_int64() : GgufToken::kNormal});
  }
  return tokens;
}

std::optional<int64_t> token_id(const GgufFile& file, const std::vector<GgufToken>& tokens, std::string_view role) {
  const std::string key = fmt::format("tokenizer.ggml.{}_token_id", role);
  const std::optional<uint64_t> id = file.whole_number(key);
  if (id && *id >= tokens.size())
    file.refuse(fmt::format("{} is {}, but there are {} tokens", key, *id, tokens.size()));
  return id;
}

json::object gguf_tokenizer(const GgufFile& file) {
  const Tokens tokens = read_tokens(file);
  if (tokens.empty()) file.refuse("there is no tokenizer: tokenizer.ggml.tokens is missing");
  const std::string_view kind = file.text("tokenizer.ggml.model").value_or("");
  if (kind != "gpt2" && kind != "llama" && kind != "gemma4") {
    file.refuse(
        fmt::format(R"(tokenizer.ggml.model is "{}", but only "gpt2", "llama" and "gemma4" are supported)", kind));
  }
  json::object document = kind == "gpt2" ? byte_level(file, tokens) : sentence_piece(file, tokens, kind == "llama");
  json::object& model = document["model"].get_object();
  model["type"] = "BPE";
  model["vocab"] = vocabulary(tokens, kind == "gpt2");
  document["added_tokens"] = added_tokens(tokens);
  return document;
}

}  // namespace tf::core
