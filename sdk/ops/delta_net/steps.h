// What the ops of a gated delta net share.
#pragma once

#include <cstdint>

#include "sdk/program/step_builder.h"

namespace tf::sdk {

// The one key_dim and value_dim that the CUDA kernels serve: a warp holds a head's vector, four values a thread.
inline constexpr uint32_t kDeltaDim = 128;

struct DeltaHeads {
  uint32_t key_heads = 0;
  uint32_t value_heads = 0;  // a multiple of key_heads
  uint32_t key_dim = 0;
  uint32_t value_dim = 0;
  // Value heads take the key heads in turn, as a GGUF has them. Otherwise neighbours share one.
  bool tiled = false;

  TF_HOST_DEVICE uint32_t sharers() const { return value_heads / key_heads; }
  TF_HOST_DEVICE uint32_t key_head(uint32_t head) const { return tiled ? head % key_heads : head / sharers(); }
  TF_HOST_DEVICE uint32_t value_head(uint32_t key_head, uint32_t sharer) const {
    return tiled ? sharer * key_heads + key_head : key_head * sharers() + sharer;
  }
  TF_HOST_DEVICE uint32_t key_width() const { return key_heads * key_dim; }
  TF_HOST_DEVICE uint32_t value_width() const { return value_heads * value_dim; }
  // Queries, keys, then values.
  TF_HOST_DEVICE uint32_t channels() const { return 2 * key_width() + value_width(); }

  void need_kernels(const StepBuilder& build) const {
    build.need_kernel(key_dim == kDeltaDim, "a delta net with keys of", key_dim, std::to_string(kDeltaDim));
    build.need_kernel(value_dim == kDeltaDim, "a delta net with values of", value_dim, std::to_string(kDeltaDim));
  }
};

// The recurrence's inputs, with a row for each step of a pass: a run's replayed rows, then its new ones.
struct DeltaSteps {
  Rows queries{};  // [steps, key_width]
  Rows keys{};     // [steps, key_width], none longer than 1
  Rows values{};   // [steps, value_width]
  Rows rates{};    // [steps, 2 * value_heads]: each head's decay, then each head's strength, all from 0 to 1
};

}  // namespace tf::sdk
