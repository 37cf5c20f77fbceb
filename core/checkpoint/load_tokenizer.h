#pragma once

#include <memory>
#include <string>

namespace tf::core {

class Checkpoint;
class Tokenizer;

struct TokenizerFile {
  std::string checkpoint_path;
  std::string text;
};

// Both throw InputError naming the checkpoint.
TokenizerFile read_tokenizer_file(const Checkpoint& checkpoint);
std::unique_ptr<const Tokenizer> load_tokenizer(const TokenizerFile& file);

}  // namespace tf::core
