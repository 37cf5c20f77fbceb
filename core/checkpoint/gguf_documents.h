#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tf::core {

class GgufFile;

// Each sampling default's name in generation_config.json, and its key in a GGUF.
inline constexpr std::pair<std::string_view, std::string_view> kGgufSamplingKeys[] = {
    {"temperature", "general.sampling.temp"},
    {"top_k", "general.sampling.top_k"},
    {"top_p", "general.sampling.top_p"},
    {"min_p", "general.sampling.min_p"},
    {"repetition_penalty", "general.sampling.penalty_repeat"},
    {"penalty_last_n", "general.sampling.penalty_last_n"},
    {"mirostat", "general.sampling.mirostat"},
    {"xtc_probability", "general.sampling.xtc_probability"},
};

// What a GGUF embeds, in the form of the files that lie beside safetensors: tokenizer.json, tokenizer_config.json (with
// the chat templates and mask_token_id) and generation_config.json. Its config.json is the metadata itself, less the
// tokenizer's keys. Nothing for any other name. Throws InputError for a tokenizer that is damaged or of an unknown
// kind.
std::optional<std::string> gguf_document(const GgufFile& file, std::string_view name);

}  // namespace tf::core
