#pragma once

#include <span>
#include <string>

namespace tf::host {

// What to use here in place of the first command or flag of llama.cpp, vLLM, SGLang or Ollama among the program's
// arguments. Empty if there is none.
std::string advise_on_foreign_words(std::span<const std::string> words);

}  // namespace tf::host
