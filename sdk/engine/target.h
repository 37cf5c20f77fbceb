// What a target does for a model. The engine above it checks every call and keeps the lanes' books.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "abi/generate.h"
#include "sdk/engine/limits.h"
#include "sdk/model/model.h"

namespace tf::sdk {

// Consecutive rows of one lane: a prompt piece or a window. Position 0 starts the lane afresh.
struct Run {
  uint32_t lane = 0;
  uint32_t position = 0;
  // Recurrent state cannot be stepped back, so a window stores it only after its first row, which is always kept.
  // These many further rows of the lane's last window were kept, and are folded in first from their saved inputs.
  uint32_t replay_rows = 0;
  std::span<const int32_t> tokens;
  std::span<const uint32_t> pages;    // the lane's KV pages, through the last of these rows; only ever appended to
  const tf_window* window = nullptr;  // sampling and outputs; null for a piece
};

// Receives [rows, cols] 4-byte values in host memory. Block i reports "block.i.output" (F32, the residual stream after
// it) and, before that, if it routes, "block.i.experts" (I32 [rows, top_k], best first).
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
  // Summed over all rounds so far: how many different experts block `block` ran.
  virtual uint64_t distinct_experts(size_t block) const = 0;
  // An empty sink ends the tracing.
  virtual void trace(TraceSink sink) = 0;
};

struct TargetPlan {
  bool draws = false;  // fills tf_window::drawn; otherwise it only returns logits
  uint32_t max_piece_rows = 0;
  uint64_t weight_bytes = 0;
  uint64_t workspace_bytes = 0;
  uint64_t lane_bytes = 0;
  uint64_t token_bytes = 0;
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
