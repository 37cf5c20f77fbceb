#include "core/text/grammar/json_guide.h"

#include <utility>

#include "core/text/grammar/grammar_guide.h"
#include "core/text/grammar/position.h"

namespace tf::core::grammar {

std::shared_ptr<const Guide> json_guide(Grammar grammar, std::shared_ptr<const Vocabulary> vocabulary,
                                        std::vector<int32_t> eos_tokens) {
  return GrammarGuide<Position>::start(std::move(grammar), Masks(std::move(vocabulary), std::move(eos_tokens)));
}

}  // namespace tf::core::grammar
