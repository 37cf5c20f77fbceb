// What a target does for a model. The engine above it checks every call and keeps the lanes' books.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "abi/draft.h"
#include "abi/generate.h"
#include "sdk/engine/limits.h"
#include "sdk/engine/regions.h"
#include "sdk/model/model.h"

namespace tf::sdk {

// Consecutive rows of one lane: a prompt piece, a window, or a proposal's pending token. Position 0 starts the lane
// afresh.
struct Run {
  uint32_t lane = 0;
  uint32_t position = 0;
  // Recurrent state cannot be stepped back, so a window stores it only after its first row, which is always kept.
  // These many further rows of the lane's last window were kept, and are folded in first from their saved inputs.
  uint32_t replay_rows = 0;
  std::span<const int32_t> tokens;
  std::span<const uint32_t> pages;  // the lane's KV pages, through the last of these rows; only ever appended to
  // Sampling and outputs; a piece has neither. A proposal's pages reach through its last draft.
  const tf_window* window = nullptr;
  const tf_proposal* proposal = nullptr;
  std::span<const uint16_t* const> embeddings{};  // empty, or as a piece's tf_piece::embeddings
};

// Null for a plain row. An older host's windows have no such field.
inline const tf_steering* steering_of(const tf_window& window, size_t row) {
  return TF_HAS(&window, tf_window, steering) && window.steering != nullptr ? window.steering[row] : nullptr;
}

// A lane that has read pieces alone, up to `position`.
struct Prefix {
  uint32_t lane = 0;
  uint32_t position = 0;
  std::span<const uint32_t> pages;
};

// Receives [rows, cols] 4-byte values in host memory. Block i reports "block.i.output" (F32, the residual stream after
// it) and, before that, if it routes, "block.i.experts" (I32 [rows, top_k], best first). A drafter's stages are
// named "draft.*", and listed in sdk/drafters/README.md.
using TraceSink =
    std::function<void(const std::string& name, const char* dtype, const void* values, uint32_t rows, uint32_t cols)>;

// A model lowered and loaded.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual void prompt(const Run& piece) = 0;
  // `windows` and all it points to stay valid until collect() returns.
  virtual void submit(std::span<const Run> windows) = 0;
  virtual void collect() = 0;
  // For a model with a drafter. The deepest proposal comes first.
  virtual void propose(std::span<const Run> proposals) = 0;

  // A round may put off storing recurrent state. This stores it, ahead of a snapshot or a hand-over.
  virtual void settle() {}
  // The lane's stream has ended, and nothing of it may be stored later.
  virtual void close(uint32_t /*lane*/) noexcept {}
  // Summed over all rounds so far: how many windows stored none.
  virtual uint64_t stores_put_off() const { return 0; }

  // Adds all that later rows will read of a prefix above position 0, and nothing else, in one fixed order.
  virtual void list_state(const Prefix& prefix, Regions& regions) const = 0;
  // Returns when they are done.
  virtual void copy(std::span<const Copy> copies) = 0;
  // The prefix's regions are about to be filled from a snapshot, and not by pieces.
  virtual void adopt(const Prefix& /*prefix*/) {}

  // Summed over all rounds so far: how many different experts block `block` ran.
  virtual uint64_t distinct_experts(size_t block) const = 0;
  // An empty sink ends the tracing.
  virtual void trace(TraceSink sink) = 0;
};

struct TargetPlan {
  bool draws = false;  // fills tf_window::drawn and obeys its steering; otherwise it only returns logits
  uint32_t max_piece_rows = 0;
  uint64_t weight_bytes = 0;
  uint64_t workspace_bytes = 0;
  uint64_t lane_bytes = 0;
  uint64_t token_bytes = 0;
  std::string numerics;  // whatever, besides the build, decides a row's bits
};

using KernelSink = std::function<void(const std::string& role, const std::string& kernel)>;

struct Target {
  // Opens no device and reads no weight. Throws TF_UNSUPPORTED, naming the kernel, for a block it cannot lower.
  TargetPlan (*plan)(const Model& model, const tf_target& target, const KernelSink& chosen);
  // The model and the device outlive the executor.
  std::unique_ptr<Executor> (*load)(const Model& model, const tf_device& device, const tf_generate_config& config);
};

const Target& cpu_target();
// Defined only in builds with TF_WITH_CUDA.
const Target& cuda_target();

}  // namespace tf::sdk
