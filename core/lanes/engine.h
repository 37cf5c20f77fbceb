#pragma once

#include <memory>

#include "core/cache/prompt_cache.h"
#include "core/lanes/drafter.h"
#include "core/lanes/generator.h"

namespace tf::core {

// What lives on the model thread.
struct Engine {
  std::unique_ptr<Generator> generator;
  std::unique_ptr<Drafter> drafter = nullptr;    // optional
  std::unique_ptr<PromptCache> cache = nullptr;  // optional
};

}  // namespace tf::core
