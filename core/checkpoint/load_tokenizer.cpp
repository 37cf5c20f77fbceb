#include "core/checkpoint/load_tokenizer.h"

#include <fmt/core.h>

#include "core/checkpoint/checkpoint.h"
#include "core/text/tokenizer.h"
#include "core/util/error.h"

namespace tf::core {

std::unique_ptr<const Tokenizer> load_tokenizer(const Checkpoint& checkpoint) {
  const std::optional<std::string> text = checkpoint.document("tokenizer.json");
  if (!text) throw InputError(fmt::format("{} has no tokenizer.json", checkpoint.folder().string()));
  try {
    return std::make_unique<const Tokenizer>(*text);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", checkpoint.path().string(), error.what()));
  }
}

}  // namespace tf::core
