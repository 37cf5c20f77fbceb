#include "sdk/targets/cuda/steerer.h"

#include "sdk/ops/draw/cuda_steer.h"
#include "sdk/targets/cuda/transfer.h"

namespace tf::sdk::cuda {

// Room for a mask on every row, and one list of all tokens. What does not fit goes in several launches.
Steerer::Steerer(const tf_device& device, uint32_t vocab)
    : words_(device, (kMaxRoundRows * steering_words(vocab, 0) + steering_words(vocab, vocab)) * sizeof(uint32_t),
             TF_MEMORY_PINNED) {}

bool Steerer::redraw(std::span<const Run> windows, const Program& program, const Queue& queue) const {
  const std::span words(words_.as<uint32_t>(), words_.bytes() / sizeof(uint32_t));
  Steer op{program.draw.logits, words.data()};
  uint32_t row = 0;
  for (const Run& window : windows) {
    for (size_t i = 0; i < window.tokens.size(); ++i, ++row) {
      const tf_steering* steering = steering_of(*window.window, i);
      while (steering != nullptr && !op.add(row, *steering, words)) {
        run(queue, op);
        wait(queue.stream, "steering a round");
        op.count = op.used_words = 0;
      }
    }
  }
  if (op.count == 0) return false;
  run(queue, op);
  run(queue, {Role::kDecode, row, static_cast<uint32_t>(windows.size()), program.batch}, program.draw);
  return true;
}

}  // namespace tf::sdk::cuda
