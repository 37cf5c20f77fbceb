// The CUDA target: owns a program's memory, and runs pieces launch by launch and rounds as graphs.
#include "sdk/engine/target.h"

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "sdk/engine/device_buffer.h"
#include "sdk/formats/packed.h"
#include "sdk/targets/cuda/describe.h"
#include "sdk/targets/cuda/graph.h"
#include "sdk/targets/cuda/program.h"
#include "sdk/targets/cuda/upload.h"

namespace tf::sdk::cuda {
namespace {

// A round runs the graph of the next of these row counts.
constexpr std::array<uint32_t, 11> kGraphRows = {1, 2, 4, 8, 16, 24, 32, 48, 64, 96, kMaxRoundRows};
constexpr uint32_t kFirstWithOverlap = 90;

void ignore_kernel(const std::string& /*role*/, const std::string& /*kernel*/) {}

TargetPlan plan(const Model& model, const tf_target& /*target*/, const KernelSink& chosen) {
  if (model.max_draft_depth() > 0) throw Error(TF_UNSUPPORTED, "no CUDA drafters");
  Memory memory;
  lower(model, memory, chosen);
  return {.draws = true,
          .max_piece_rows = kMaxPieceRows,
          .weight_bytes = memory.weights.peak(),
          .workspace_bytes = std::max(memory.workspace.peak(), kStagingBytes),
          .lane_bytes = memory.lane_state.peak(),
          .token_bytes = memory.kv_pool.peak() / kPageTokens};
}

class CudaExecutor final : public Executor {
 public:
  CudaExecutor(const Model& model, const tf_device& device, const tf_generate_config& config)
      : main_{static_cast<cudaStream_t>(device.stream(&device, 0)),
              device.target->compute_capability >= kFirstWithOverlap} {
    const TargetPlan needs = plan(model, *device.target, ignore_kernel);
    weights_ = DeviceBuffer(device, "weights", kPackedLayoutId, needs.weight_bytes);
    workspace_ = DeviceBuffer(device, needs.workspace_bytes);
    lane_state_ = DeviceBuffer(device, needs.lane_bytes * config.lanes);
    kv_pool_ = DeviceBuffer(device, needs.token_bytes * config.pool_tokens);
    Memory memory{Arena(weights_.data()),
                  Arena(workspace_.data()),
                  Arena(lane_state_.data()),
                  Arena(kv_pool_.data()),
                  config.lanes,
                  static_cast<uint32_t>(config.pool_tokens / kPageTokens)};
    program_ = lower(model, memory, ignore_kernel);

    if (!weights_.filled()) {
      upload_matrices(program_.matrices, device, workspace_.as<std::byte>());
      upload_floats(program_.floats, main_.stream);
      weights_.mark_filled();
    }
    batch_ = DeviceBuffer(device, sizeof(Batch), TF_MEMORY_PINNED);
    results_ = DeviceBuffer(device, kMaxRoundRows * sizeof(int32_t) + model.blocks.size() * sizeof(uint64_t),
                            TF_MEMORY_PINNED);
    std::fill_n(results_.as<std::byte>(), results_.bytes(), std::byte{});
    check(cudaMemsetAsync(workspace_.data(), 0, workspace_.bytes(), main_.stream), "clearing the workspace");
    record_graphs({static_cast<cudaStream_t>(device.stream(&device, 1)), main_.overlap}, config.lanes);
    wait("loading");
  }

  ~CudaExecutor() override { cudaStreamSynchronize(main_.stream); }

  void prompt(const Run& piece) override {
    send({&piece, 1});
    run_blocks({Role::kPrompt, batch_.as<Batch>()->rows, 1, program_.batch});
    wait("reading a prompt");
  }

  void submit(std::span<const Run> windows) override {
    windows_ = windows;
    send(windows);
    const Batch& batch = *batch_.as<Batch>();
    if (trace_) {
      const Pass pass{Role::kDecode, batch.rows, batch.run_count, program_.batch};
      run_blocks(pass);
      run_launches(program_.head, pass);
    } else {
      graphs_.lower_bound(batch.rows)->second.launch(main_.stream);
    }
    check(cudaMemcpyAsync(results_.data(), program_.drawn, results_.bytes(), cudaMemcpyDeviceToHost, main_.stream),
          "fetching tokens");
  }

  void collect() override {
    wait("running a round");
    uint32_t row = 0;
    for (const Run& run : windows_) {
      const auto rows = static_cast<uint32_t>(run.tokens.size());
      if (run.window->drawn != nullptr) std::copy_n(results_.as<int32_t>() + row, rows, run.window->drawn);
      if (run.window->logits != nullptr) fetch(program_.logits, row, rows, run.window->logits);
      row += rows;
    }
  }

  void propose(std::span<const Run> /*proposals*/) override {}
  void list_state(const Prefix& /*prefix*/, Regions& /*regions*/) const override {}
  void copy(std::span<const Copy> /*copies*/) override { throw Error(TF_UNSUPPORTED, "no CUDA snapshots"); }

  uint64_t distinct_experts(size_t block) const override {
    return reinterpret_cast<const uint64_t*>(results_.as<int32_t>() + kMaxRoundRows)[block];
  }

  void trace(TraceSink sink) override { trace_ = std::move(sink); }

 private:
  void record_graphs(const Queue& side, uint32_t lanes) {
    std::vector<const Launch*> launches;
    const auto append = [&](const LoweredBlock& block) {
      for (const Launch& launch : block.launches) launches.push_back(&launch);
    };
    append(program_.embedding);
    std::ranges::for_each(program_.blocks, append);
    append(program_.head);
    for (const uint32_t rows : kGraphRows) {
      graphs_.try_emplace(rows, launches, Pass{Role::kDecode, rows, std::min(rows, lanes), program_.batch}, main_,
                          side);
      if (rows >= lanes * kMaxWindowRows) break;
    }
  }

  // Sends the batch, and the pages that its rows may have begun.
  void send(std::span<const Run> runs) {
    for (const Run& run : runs) {
      const uint32_t first = divide_up(run.position, kPageTokens);
      if (first >= run.pages.size()) continue;
      check(cudaMemcpyAsync(program_.page_table + size_t{run.lane} * program_.pages_per_lane + first, &run.pages[first],
                            run.pages.subspan(first).size_bytes(), cudaMemcpyHostToDevice, main_.stream),
            "sending a page table");
    }
    const size_t bytes = describe(runs, *batch_.as<Batch>());
    check(cudaMemcpyAsync(program_.batch, batch_.data(), bytes, cudaMemcpyHostToDevice, main_.stream),
          "sending a batch");
  }

  void run_launches(const LoweredBlock& block, const Pass& pass) const {
    for (const Launch& launch : block.launches) launch.run(queue_for(pass.role, main_), pass);
  }

  void run_blocks(const Pass& pass) const {
    run_launches(program_.embedding, pass);
    for (size_t index = 0; index < program_.blocks.size(); ++index) {
      run_launches(program_.blocks[index], pass);
      if (trace_) report(index, pass.rows);
    }
  }

  void report(size_t index, uint32_t rows) const {
    const LoweredBlock& block = program_.blocks[index];
    const std::string prefix = "block." + std::to_string(index);
    if (block.top_k > 0) {
      std::vector<int32_t> experts(size_t{rows} * block.top_k);
      check(cudaMemcpyAsync(experts.data(), block.chosen_experts, experts.size() * sizeof(int32_t),
                            cudaMemcpyDeviceToHost, main_.stream),
            "tracing");
      wait("tracing");
      trace_(prefix + ".experts", "I32", experts.data(), rows, block.top_k);
    }
    std::vector<float> output(size_t{rows} * program_.residual.width);
    fetch(program_.residual, 0, rows, output.data());
    trace_(prefix + ".output", "F32", output.data(), rows, program_.residual.width);
  }

  void fetch(const Rows& from, uint32_t first, uint32_t rows, float* to) const {
    const size_t bytes = from.width * sizeof(float);
    check(cudaMemcpy2DAsync(to, bytes, from.row(first), from.stride() * sizeof(float), bytes, rows,
                            cudaMemcpyDeviceToHost, main_.stream),
          "fetching rows");
    wait("fetching rows");
  }

  void wait(const char* doing) const { check(cudaStreamSynchronize(main_.stream), doing); }

  Queue main_;
  DeviceBuffer weights_;
  DeviceBuffer workspace_;
  DeviceBuffer lane_state_;
  DeviceBuffer kv_pool_;
  DeviceBuffer batch_;    // pinned
  DeviceBuffer results_;  // pinned: Program::drawn, then Program::distinct_experts
  Program program_;
  std::map<uint32_t, Graph> graphs_;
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
