#include "plugins/radio/target.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "plugins/radio/cuda/lowering.h"
#include "plugins/radio/ops/attention/cuda.h"
#include "plugins/radio/ops/layer_norm.h"
#include "sdk/cuda/graph.h"
#include "sdk/cuda/hopper.h"
#include "sdk/program/cuda_turns.h"

namespace tf::radio {
namespace {

using sdk::cuda::Queue;

constexpr double kTurnMilliseconds = 10;
constexpr uint32_t kMostGraphRows = 1400;  // a tubelet, or a small picture
constexpr size_t kGraphBlocks = 8;

void require_size(const char* kernel, const char* what, uint32_t size, uint32_t most = 1U << 16) {
  if (size % 8 == 0 && size <= most) return;
  throw sdk::Error(TF_UNSUPPORTED, fmt::format("no CUDA {} kernel takes {} of {}: it must be a multiple of 8, up to {}",
                                               kernel, what, size, most));
}

void require_kernels(const Tower& tower) {
  require_size("attention", "a head width", tower.head_width(), cuda::kMostHeadWidth);
  require_size("LayerNorm", "a width", tower.width, cuda::kMostNormWidth);
  require_size("GELU", "an MLP width", tower.mlp_width());
  if (tower.projector) require_size("squared ReLU", "a projector width", tower.projector->up.rows);
}

// The workspace does not depend on the pass, so the smallest one stands for all.
Needs measure(const Tower& tower, const KernelSink& chosen = {}) {
  require_kernels(tower);
  sdk::StepBuilder build(sdk::Where::kCuda, chosen);
  cuda::Lowering lowering(build, tower);
  const uint8_t* const frame = nullptr;
  std::vector<float> summary(tower.summary_rows.size() * tower.width);
  const Pass pass{.frames = {&frame, 1}, .width = 1, .height = 1, .grid = {2, 2}, .summary = summary.data()};
  lowering.add_inputs(pass);
  lowering.add_blocks(0, tower.blocks.size(), lowering.rows_of(pass));
  lowering.add_outputs(pass);
  return {build.lasting.peak(), build.scratch.peak()};
}

// The same launches as one step, with shorter gaps between them. The graph is captured when it first runs.
sdk::Step as_graph(sdk::Steps steps) {
  double cost = 0;
  for (const sdk::Step& step : steps) cost += step.cost;
  const auto held =
      std::make_shared<std::pair<sdk::Steps, std::optional<sdk::cuda::Graph>>>(std::move(steps), std::nullopt);
  return sdk::cuda::task("graph", cost, [held](const Queue& queue) {
    const auto queue_steps = [&] {
      for (const sdk::Step& step : held->first) step.run(queue);
    };
    if (!held->second) held->second.emplace(queue.stream, queue_steps);
    held->second->launch(queue.stream);
  });
}

sdk::StepBuilder builder_on(const sdk::DeviceBuffer& weights, const sdk::DeviceBuffer& workspace) {
  sdk::StepBuilder build(sdk::Where::kCuda);
  build.lasting = sdk::Arena(weights.data());
  build.scratch = sdk::Arena(workspace.data());
  return build;
}

class CudaEncoder final : public Encoder {
 public:
  CudaEncoder(const Tower& tower, const Needs& needs, const tf_device& device)
      : blocks_(tower.blocks.size()),
        queue_{static_cast<cudaStream_t>(device.stream(&device, 0)), device.target->compute_capability >= 90,
               sdk::cuda::hopper_kernels_allowed(device.target->compute_capability)},
        workspace_(device, needs.workspace_bytes),
        blas_(device),
        weights_(device, "radio.weights", cuda::kLayoutId, needs.weight_bytes),
        staging_(device, queue_.stream),
        build_(builder_on(weights_, workspace_)),
        lowering_(build_, tower, &blas_, &staging_, &device) {
    fill_once(device, weights_, std::exchange(build_.uploads, {}), staging_);
  }

  void begin(const Pass& pass) override {
    const uint32_t rows = lowering_.rows_of(pass);
    const bool repeated = std::exchange(last_rows_, rows) == rows;
    if (repeated && rows <= kMostGraphRows && rows != graph_rows_) make_graphs(rows);
    turns_.begin(build_.collect([&] {
      lowering_.add_inputs(pass);
      if (rows == graph_rows_) {
        build_.steps.insert(build_.steps.end(), graphs_.begin(), graphs_.end());
      } else {
        lowering_.add_blocks(0, blocks_, rows);
      }
      lowering_.add_outputs(pass);
    }));
  }

  bool step() override { return turns_.take(queue_); }

 private:
  void make_graphs(uint32_t rows) {
    sdk::Steps graphs;
    for (size_t first = 0; first < blocks_; first += kGraphBlocks) {
      const size_t end = std::min(first + kGraphBlocks, blocks_);
      graphs.push_back(as_graph(build_.collect([&] { lowering_.add_blocks(first, end, rows); })));
    }
    graphs_ = std::move(graphs);
    graph_rows_ = rows;
  }

  const size_t blocks_;
  const Queue queue_;
  sdk::DeviceBuffer workspace_;
  sdk::cuda::Blas blas_;
  sdk::DeviceBuffer weights_;
  sdk::cuda::Turns turns_{kTurnMilliseconds};
  sdk::Steps graphs_;  // all blocks, for the latest small size that came twice running
  uint32_t graph_rows_ = 0;
  uint32_t last_rows_ = 0;
  sdk::cuda::Staging staging_;  // after all that queued work uses, since its destructor waits for that work
  sdk::StepBuilder build_;
  cuda::Lowering lowering_;
};

Needs plan(const Tower& tower, const tf_target& target, const KernelSink& chosen) {
  const Needs needs = measure(tower, chosen);
  const bool hopper = sdk::cuda::hopper_kernels_allowed(target.compute_capability);
  chosen("vision attention", hopper ? "hopper_attend_patches" : "attend_patches");
  chosen("vision linear", "cuBLASLt, bf16");
  return {needs.weight_bytes, needs.workspace_bytes + sdk::cuda::Blas::kWorkspaceBytes};
}

std::unique_ptr<Encoder> load(const Tower& tower, const tf_device& device) {
  return std::make_unique<CudaEncoder>(tower, measure(tower), device);
}

}  // namespace

const Target& Target::cuda() {
  static constexpr Target kTarget{radio::plan, radio::load};
  return kTarget;
}

}  // namespace tf::radio
