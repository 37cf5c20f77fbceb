// The CUDA target: owns a program's memory, and runs pieces launch by launch and rounds as graphs.
#include "sdk/engine/target.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sdk/cuda/hopper.h"
#include "sdk/engine/lane_buffers.h"
#include "sdk/formats/packed.h"
#include "sdk/targets/cuda/deferred_stores.h"
#include "sdk/targets/cuda/describe.h"
#include "sdk/targets/cuda/graph.h"
#include "sdk/targets/cuda/program.h"
#include "sdk/targets/cuda/proposer.h"
#include "sdk/targets/cuda/steerer.h"
#include "sdk/targets/cuda/transfer.h"
#include "sdk/targets/cuda/upload.h"

namespace tf::sdk::cuda {
namespace {

// A round runs the graph of the next of these row counts.
constexpr std::array<uint32_t, 11> kGraphRows = {1, 2, 4, 8, 16, 24, 32, 48, 64, 96, kMaxRoundRows};
constexpr uint32_t kFirstWithOverlap = 90;

void ignore_kernel(const std::string& /*role*/, const std::string& /*kernel*/) {}

// For one lane and one page.
Memory measure(const Model& model, const KernelSink& chosen) {
  Memory memory;
  lower(model, memory, chosen);
  return memory;
}

TargetPlan needs_of(const Memory& memory, const tf_target& target) {
  return {.draws = true,
          .max_piece_rows = kMaxPieceRows,
          .weight_bytes = memory.weights.peak() + memory.drafter_weights.peak(),
          .workspace_bytes = std::max(memory.workspace.peak(), kStagingBytes),
          .lane_bytes = memory.lane_state.peak(),
          .token_bytes = memory.kv_pool.peak() / kPageTokens,
          .numerics = "cuda/sm_" + std::to_string(target.compute_capability)};
}

TargetPlan plan(const Model& model, const tf_target& target, const KernelSink& chosen) {
  return needs_of(measure(model, chosen), target);
}

// A build that puts the same weights in other places must not be lent this one's. The program's arenas start at 0.
std::string weights_layout_id(const Program& program) {
  std::string places;
  const auto add = [&](const std::string& what, const void* place) {
    places += what + "@" + std::to_string(reinterpret_cast<uintptr_t>(place)) + " ";
  };
  for (const MatrixUpload& matrix : program.matrices) add(matrix.source->name, matrix.packed);
  for (const FloatsUpload& floats : program.floats) add(std::to_string(floats.size), floats.destination);
  return std::string(kPackedLayoutId) + " " + std::to_string(std::hash<std::string>()(places));
}

class CudaExecutor final : public Executor {
 public:
  CudaExecutor(const Model& model, const tf_device& device, const tf_generate_config& config)
      : main_{static_cast<cudaStream_t>(device.stream(&device, 0)),
              device.target->compute_capability >= kFirstWithOverlap,
              hopper_kernels_allowed(device.target->compute_capability)},
        deferred_(model) {
    Memory measured;
    const std::string layout_id = weights_layout_id(lower(model, measured, ignore_kernel));
    const TargetPlan needs = needs_of(measured, *device.target);
    weights_ = DeviceBuffer(device, "weights", layout_id.c_str(), measured.weights.peak());
    drafter_weights_ = DeviceBuffer(device, "drafter weights", layout_id.c_str(), measured.drafter_weights.peak());
    workspace_ = DeviceBuffer(device, needs.workspace_bytes);
    LaneBuffers lane_buffers(device);
    lane_state_ = lane_buffers.take(needs.lane_bytes * config.lanes);
    kv_pool_ = lane_buffers.take(needs.token_bytes * config.pool_tokens);
    Memory memory{Arena(weights_.data()),
                  Arena(workspace_.data()),
                  Arena(lane_state_.data()),
                  Arena(kv_pool_.data()),
                  config.lanes,
                  static_cast<uint32_t>(config.pool_tokens / kPageTokens),
                  Arena(drafter_weights_.data())};
    program_ = lower(model, memory, ignore_kernel);
    upload(device);

    batch_ = DeviceBuffer(device, sizeof(Batch), TF_MEMORY_PINNED);
    given_rows_ = DeviceBuffer(device, size_t{kMaxPieceRows} * model.hidden() * sizeof(float), TF_MEMORY_PINNED);
    results_ = DeviceBuffer(device, kMaxRoundRows * sizeof(int32_t) + model.blocks.size() * sizeof(uint64_t),
                            TF_MEMORY_PINNED);
    steerer_ = Steerer(device, model.vocab());
    std::fill_n(results_.as<std::byte>(), results_.bytes(), std::byte{});
    check(cudaMemsetAsync(workspace_.data(), 0, workspace_.bytes(), main_.stream), "clearing the workspace");
    const Queue side{static_cast<cudaStream_t>(device.stream(&device, 1)), main_.overlap, main_.hopper};
    record_graphs(side, config.lanes);
    if (model.max_draft_depth() > 0)
      proposer_ = std::make_unique<Proposer>(model, program_, device, config.lanes, main_, side);
    wait(main_.stream, "loading");
  }

  ~CudaExecutor() override { cudaStreamSynchronize(main_.stream); }

  void prompt(const Run& piece) override {
    send({&piece, 1});
    run_blocks({Role::kPrompt, batch_.as<Batch>()->rows, 1, program_.batch}, piece.embeddings);
    wait(main_.stream, "reading a prompt");
  }

  void submit(std::span<const Run> windows) override {
    windows_ = windows;
    send(windows);
    const Batch& batch = *batch_.as<Batch>();
    if (trace_) {
      const Pass pass{Role::kDecode, batch.rows, batch.run_count, program_.batch};
      run_blocks(pass);
      run_launches(program_.head, pass, main_, trace_);
    } else {
      graphs_.lower_bound(batch.rows)->second.launch(main_.stream);
    }
    fetch_results();
  }

  // Logits are fetched before steering changes them. If none are wanted, it is packed while the round still runs.
  void collect() override {
    const Rows& logits = program_.logits;
    uint32_t row = 0;
    for (const Run& run : windows_) {
      const auto rows = static_cast<uint32_t>(run.tokens.size());
      if (run.window->logits != nullptr) {
        fetch_rows(logits.row(row), logits.stride(), logits.width, rows, run.window->logits, main_.stream);
      }
      row += rows;
    }
    if (steerer_.redraw(windows_, program_, {main_.stream})) fetch_results();
    wait(main_.stream, "running a round");
    const int32_t* drawn = results_.as<int32_t>();
    for (const Run& run : windows_) {
      if (run.window->drawn != nullptr) std::copy_n(drawn, run.tokens.size(), run.window->drawn);
      drawn += run.tokens.size();
    }
  }

  void propose(std::span<const Run> proposals) override { proposer_->propose(proposals, trace_); }

  void settle() override {
    const std::vector<Run> runs = deferred_.take_all();
    if (runs.empty()) return;
    send_batch(describe(runs, *batch_.as<Batch>()));
    const Pass pass{Role::kDecode, kMaxRoundRows, static_cast<uint32_t>(runs.size()), program_.batch};
    run_launches(program_.settle, pass, {main_.stream}, {});
    wait(main_.stream, "storing recurrent state");
  }

  void close(uint32_t lane) noexcept override { deferred_.forget(lane); }

  uint64_t stores_put_off() const override { return deferred_.count(); }

  void list_state(const Prefix& prefix, Regions& regions) const override {
    for (const auto& list : program_.state) list(prefix, regions);
  }

  void copy(std::span<const Copy> copies) override {
    for (const Copy& copy : copies) {
      check(cudaMemcpyAsync(copy.to, copy.from, copy.bytes, cudaMemcpyDefault, main_.stream), "copying a snapshot");
    }
    wait(main_.stream, "copying a snapshot");
  }

  void adopt(const Prefix& prefix) override { send_pages(program_, prefix.lane, prefix.pages, 0, main_.stream); }

  uint64_t distinct_experts(size_t block) const override {
    return reinterpret_cast<const uint64_t*>(results_.as<int32_t>() + kMaxRoundRows)[block];
  }

  void trace(TraceSink sink) override { trace_ = std::move(sink); }

 private:
  // The weights may be in place from an earlier holder, which may be running.
  void upload(const tf_device& device) {
    const auto missing = [&](const auto& all, size_t of_model) {
      return std::span(all)
          .first(drafter_weights_.filled() ? of_model : all.size())
          .subspan(weights_.filled() ? of_model : 0);
    };
    const auto matrices = missing(program_.matrices, program_.model_matrices);
    if (matrices.empty()) return;
    upload_matrices(matrices, device, workspace_.as<std::byte>());
    upload_floats(missing(program_.floats, program_.model_floats), main_.stream);
    weights_.mark_filled();
    drafter_weights_.mark_filled();
  }

  void record_graphs(const Queue& side, uint32_t lanes) {
    std::vector<const Launch*> launches;
    const auto append = [&](const LoweredBlock& block) {
      for (const Launch& launch : block.launches) launches.push_back(&launch);
    };
    append(program_.embedding);
    std::ranges::for_each(program_.blocks, append);
    append(program_.follow);
    append(program_.head);
    for (const uint32_t rows : kGraphRows) {
      graphs_.try_emplace(rows, launches, Pass{Role::kDecode, rows, std::min(rows, lanes), program_.batch}, main_,
                          side);
      if (rows >= lanes * kMaxWindowRows) break;
    }
  }

  // Sends the batch, and the pages that its rows may have begun.
  void send(std::span<const Run> runs) {
    for (const Run& run : runs) send_pages(program_, run.lane, run.pages, run.position, main_.stream);
    const size_t bytes = describe(runs, *batch_.as<Batch>());
    if (runs.front().window != nullptr) deferred_.apply(*batch_.as<Batch>());
    send_batch(bytes);
  }

  void send_batch(size_t bytes) const {
    check(cudaMemcpyAsync(program_.batch, batch_.data(), bytes, cudaMemcpyHostToDevice, main_.stream),
          "sending a batch");
  }

  void fetch_results() const {
    check(cudaMemcpyAsync(results_.data(), program_.drawn, results_.bytes(), cudaMemcpyDeviceToHost, main_.stream),
          "fetching tokens");
  }

  void run_blocks(const Pass& pass, std::span<const uint16_t* const> embeddings = {}) const {
    run_launches(program_.embedding, pass, main_, trace_);
    send_given_rows(program_, embeddings, given_rows_.as<float>(), main_.stream);
    for (const LoweredBlock& block : program_.blocks) run_launches(block, pass, main_, trace_);
    run_launches(program_.follow, pass, main_, trace_);
  }

  Queue main_;
  DeferredStores deferred_;
  DeviceBuffer weights_;
  DeviceBuffer drafter_weights_;
  DeviceBuffer workspace_;
  DeviceBuffer lane_state_;
  DeviceBuffer kv_pool_;
  DeviceBuffer batch_;       // pinned
  DeviceBuffer given_rows_;  // pinned
  DeviceBuffer results_;     // pinned: Program::drawn, then Program::distinct_experts
  Program program_;
  Steerer steerer_;
  std::map<uint32_t, Graph> graphs_;
  std::unique_ptr<Proposer> proposer_;
  std::span<const Run> windows_;
  TraceSink trace_;
};

std::unique_ptr<Executor> load(const Model& model, const tf_device& device, const tf_generate_config& config) {
  return std::make_unique<CudaExecutor>(model, device, config);
}

}  // namespace
}  // namespace tf::sdk::cuda

namespace tf::sdk {

const Target& cuda_target() {
  static const Target target{cuda::plan, cuda::load};
  return target;
}

}  // namespace tf::sdk
