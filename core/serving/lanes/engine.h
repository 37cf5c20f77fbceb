#pragma once

#include <memory>

#include "core/plugins/language_instance.h"
#include "core/serving/cache/prompt_cache.h"
#include "core/serving/lanes/drafter.h"

namespace tf::core {

// What lives on the model thread.
struct Engine {
  std::unique_ptr<LanguageInstance> instance;
  std::unique_ptr<Drafter> drafter = nullptr;    // optional
  std::unique_ptr<PromptCache> cache = nullptr;  // optional
};

}  // namespace tf::core
