#include <fmt/core.h>

#include <cmath>

#include "host/verify/reading.h"
#include "host/verify/sections.h"

namespace tf::host::verification {

void measure_perplexity(Report& report, core::LanguageInstance& instance, std::span<const int32_t> passage) {
  const uint32_t vocab = instance.plan().vocab_size;
  core::LaneRequest as_prompt;
  as_prompt.prompt.assign(passage.begin(), passage.end());
  core::check_request(as_prompt, vocab, instance.config().context);

  double surprise = 0;
  size_t predicted = 0;
  read_text(instance, passage.first(passage.size() - 1), 0,
            [&](std::span<const float> logits) { surprise += log_sum_exp(logits) - logits[passage[++predicted]]; });
  if (!std::isfinite(surprise)) return report.check("bundled text", false, "some logits are not finite");
  report.note("bundled text", fmt::format("{:.3f} over {} tokens; a blind guess scores {}",
                                          std::exp(surprise / static_cast<double>(predicted)), predicted, vocab));
}

}  // namespace tf::host::verification
