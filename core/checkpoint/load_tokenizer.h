#pragma once

#include <memory>

namespace tf::core {

class Checkpoint;
class Tokenizer;

// Throws InputError, naming the checkpoint, if it has none that can be used.
std::unique_ptr<const Tokenizer> load_tokenizer(const Checkpoint& checkpoint);

}  // namespace tf::core
