#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tf::core {

class GgufFile;

// What a GGUF embeds, in the form of the files that lie beside safetensors: tokenizer.json, tokenizer_config.json (with
// the chat templates) and generation_config.json. Its config.json is the metadata itself, less the tokenizer's keys.
// Nothing for any other name. Throws InputError for a tokenizer that is damaged or of an unknown kind.
std::optional<std::string> gguf_document(const GgufFile& file, std::string_view name);

}  // namespace tf::core
