#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "abi/generate.h"
#include "sdk/base/batch.h"
#include "sdk/base/tensors.h"
#include "sdk/cuda/launch.h"

namespace tf::sdk::cuda {

// Its words are a mask if it has one, then [count] each of tokens, penalties and biases. The mask allows those tokens.
struct SteeredRow {
  uint32_t row;
  uint32_t first_word;
  uint32_t mask_words;
  uint32_t count;
};

// Applies tf_steering to some rows' logits, in place, for a Sample. A logit that is not finite stays so.
struct Steer {
  Rows logits;
  const uint32_t* words = nullptr;  // read once, so they may lie in pinned memory
  uint32_t used_words = 0;
  uint32_t count = 0;
  SteeredRow rows[kMaxRoundRows] = {};

  // Packs one more row into `to`, the host's view of `words`, unless it may not fit.
  bool add(uint32_t row, const tf_steering& steering, std::span<uint32_t> to);
};

// The most that one row takes.
size_t steering_words(uint32_t vocab, uint32_t listed_tokens);

void run(const Queue& queue, const Steer& op);

}  // namespace tf::sdk::cuda
