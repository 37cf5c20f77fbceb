#include "core/checkpoint/load_tokenizer.h"

#include <fmt/core.h>

#include "core/checkpoint/checkpoint.h"
#include "core/text/tokenizer.h"
#include "core/util/error.h"

namespace tf::core {

TokenizerFile read_tokenizer_file(const Checkpoint& checkpoint) {
  std::optional<std::string> text = checkpoint.document("tokenizer.json");
  if (!text) throw InputError(fmt::format("{} has no tokenizer.json", checkpoint.folder().string()));
  return {checkpoint.path(), std::move(*text)};
}

std::unique_ptr<const Tokenizer> load_tokenizer(const TokenizerFile& file) {
  try {
    return std::make_unique<const Tokenizer>(file.text);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", file.checkpoint_path, error.what()));
  }
}

}  // namespace tf::core
