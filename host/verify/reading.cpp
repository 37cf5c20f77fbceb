#include "host/verify/reading.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/device/sampler.h"

namespace tf::host::verification {

void read_text(core::LanguageInstance& instance, std::span<const int32_t> tokens, size_t prompt_rows,
               const std::function<void(std::span<const float>)>& on_logits) {
  const tf_generate_plan& limits = instance.plan();
  instance.open_lane(0);
  size_t position = 0;
  while (position < prompt_rows) {
    const size_t rows = std::min<size_t>(prompt_rows - position, limits.max_piece_rows);
    instance.prompt(0, tokens.subspan(position, rows));
    position += rows;
  }

  const size_t widest = std::min(limits.max_window_rows, limits.max_round_rows);
  const tf_sampling greedy = core::to_abi({.temperature = 0});
  std::vector<int32_t> drawn(widest);
  std::vector<float> logits(widest * limits.vocab_size);
  while (position < tokens.size()) {
    const auto rows = static_cast<uint32_t>(std::min(tokens.size() - position, widest));
    const tf_window window{TF_WINDOW_SIZE, 0,       rows,   &tokens[position], &greedy, drawn.data(),
                           logits.data(),  nullptr, nullptr};
    instance.run_round(std::array{&window});
    instance.keep(0, rows);
    for (size_t row = 0; row < rows; ++row)
      on_logits(std::span(logits).subspan(row * limits.vocab_size, limits.vocab_size));
    position += rows;
  }
  instance.close_lane(0);
}

double log_sum_exp(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  return largest + std::log(sum);
}

}  // namespace tf::host::verification
