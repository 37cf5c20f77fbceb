// The CPU target. Weights are read where the checkpoint maps them, and activations are fp32.
#include "sdk/engine/target.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "sdk/engine/device_buffer.h"
#include "sdk/engine/given_rows.h"
#include "sdk/model/footprint.h"
#include "sdk/ops/embed/cpu.h"
#include "sdk/ops/linear/cpu.h"
#include "sdk/targets/cpu/drafter.h"
#include "sdk/targets/cpu/mixer.h"
#include "sdk/targets/cpu/products.h"

namespace tf::sdk::cpu {
namespace {

// All [rows, hidden].
struct StreamBuffers {
  Rows residual;
  Rows normed;
  Rows mixed;

  StreamBuffers(const Model& model, size_t rows, Scratch& scratch)
      : residual(scratch.take(rows, model.hidden())),
        normed(scratch.take(rows, model.hidden())),
        mixed(scratch.take(rows, model.hidden())) {}
};

DrafterBytes measure_drafter(const Model& model) {
  return std::visit([&](const auto& drafter) { return measure(drafter, model); }, model.drafter);
}

TargetPlan measure_model(const Model& model) {
  const Footprint stored = footprint(model);
  const DrafterBytes drafter = measure_drafter(model);
  TargetPlan plan{.max_piece_rows = kMaxPassRows,
                  .weight_bytes = stored.stored_bytes,
                  .lane_bytes = drafter.lane,
                  .token_bytes = stored.token_bytes + drafter.token,
                  .numerics = std::string("cpu/") + simd_name()};
  // The logits, the drafter and each mixer in turn use the same memory.
  Scratch logits;
  logits.take(kMaxRoundRows, model.vocab());
  uint64_t most = std::max<uint64_t>(logits.bytes(), drafter.scratch);
  for (const Block& block : model.blocks) {
    const MixerBytes bytes = std::visit([](const auto& mixer) { return measure(mixer); }, block.mixer);
    most = std::max(most, bytes.scratch);
    plan.lane_bytes += bytes.lane;
  }
  plan.workspace_bytes = scratch_bytes<StreamBuffers>(model) + most + drafter.workspace;
  return plan;
}

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const Model& model, const tf_device& device, const tf_generate_config& config)
      : model_(model),
        head_gain_(model_.head.norm.values()),
        workspace_(device, measure_model(model).workspace_bytes - measure_drafter(model).workspace),
        pool_(device.target->threads) {
    LaneBuffers lane_buffers(device);
    const Setting setting{model, device, config, lane_buffers, sink_};
    drafter_ = std::visit([&](const auto& drafter) { return lower(drafter, setting); }, model.drafter);
    for (const Block& block : model_.blocks) {
      blocks_.push_back(
          {block.norm.values(), std::visit([&](const auto& mixer) { return lower(mixer, setting); }, block.mixer)});
    }
  }

  void prompt(const Run& piece) override { forward({&piece, 1}); }
  void submit(std::span<const Run> windows) override { forward(windows); }
  void collect() override {}
  void propose(std::span<const Run> proposals) override {
    drafter_->propose({proposals, pool_, Scratch(workspace_.as<float>())});
  }

  void list_state(const Prefix& prefix, Regions& regions) const override {
    for (const LoweredBlock& block : blocks_) block.mixer->list_state(prefix, regions);
    if (drafter_) drafter_->list_state(prefix, regions);
  }

  void copy(std::span<const Copy> copies) override {
    for (const Copy& copy : copies) std::memcpy(copy.to, copy.from, copy.bytes);
  }

  uint64_t distinct_experts(size_t block) const override { return blocks_[block].mixer->distinct_experts(); }
  void trace(TraceSink sink) override { sink_ = std::move(sink); }

 private:
  struct LoweredBlock {
    std::vector<float> gain;
    std::unique_ptr<Mixer> mixer;
  };

  void forward(std::span<const Run> runs) {
    std::vector<int32_t> tokens;
    for (const Run& run : runs) tokens.insert(tokens.end(), run.tokens.begin(), run.tokens.end());
    Scratch scratch(workspace_.as<float>());
    const StreamBuffers stream(model_, tokens.size(), scratch);
    const Pass pass{runs, pool_, scratch};

    embed(model_.embeddings, tokens, stream.residual);
    const std::span<const uint16_t* const> given = runs.front().embeddings;
    for (size_t row = 0; row < given.size(); ++row) {
      if (given[row] != nullptr) widen_given_row(given[row], model_.hidden(), stream.residual[row].data());
    }
    for (size_t i = 0; i < blocks_.size(); ++i) {
      normalize(pool_, stream.residual, blocks_[i].gain, model_.norm_epsilon, stream.normed);
      blocks_[i].mixer->run(pass, stream.normed, stream.mixed);
      add(stream.mixed, stream.residual);
      if (sink_) report_block(sink_, "block." + std::to_string(i), *blocks_[i].mixer, stream.residual);
      if (drafter_) drafter_->tap(i, stream.residual);
    }
    if (drafter_) drafter_->follow(pass, tokens, stream.residual);
    if (pass.is_round()) write_logits(runs, stream, scratch.take(tokens.size(), model_.vocab()));
  }

  void write_logits(std::span<const Run> windows, const StreamBuffers& stream, Rows logits) {
    normalize(pool_, stream.residual, head_gain_, model_.norm_epsilon, stream.normed);
    multiply(pool_, model_.head.projection, stream.normed, logits);
    const float* next = logits.data;
    for (const Run& run : windows) {
      const size_t count = run.tokens.size() * logits.width;
      if (run.window->logits != nullptr) std::copy_n(next, count, run.window->logits);
      next += count;
    }
  }

  const Model& model_;
  std::vector<float> head_gain_;
  DeviceBuffer workspace_;
  ThreadPool pool_;
  std::vector<LoweredBlock> blocks_;
  TraceSink sink_;
  std::unique_ptr<Drafter> drafter_;
};

TargetPlan plan(const Model& model, const tf_target& /*target*/, const KernelSink& chosen) {
  const std::string simd = std::string(" (") + simd_name() + ")";
  const auto name_linear = [&](const Matrix& weight) {
    chosen(std::string("linear ") + format_name(weight.format), "decoded fp32 tiles" + simd);
  };
  for (const Block& block : model.blocks) {
    for (const Matrix* weight : dense_matrices(block)) name_linear(*weight);
    if (std::holds_alternative<Mamba>(block.mixer)) chosen("mamba scan", "row by row" + simd);
    if (std::holds_alternative<Attention>(block.mixer)) chosen("attention", "running softmax by page" + simd);
    if (const auto* moe = std::get_if<Moe>(&block.mixer)) {
      name_linear(moe->experts.front().up);
      name_linear(moe->experts.front().down);
    }
  }
  name_linear(model.head.projection);
  for (const Matrix* weight : drafter_matrices(model)) name_linear(*weight);
  return measure_model(model);
}

std::unique_ptr<Executor> load(const Model& model, const tf_device& device, const tf_generate_config& config) {
  auto executor = std::make_unique<CpuExecutor>(model, device, config);
  const uint64_t bytes = footprint(model).stored_bytes;
  device.progress(&device, bytes, bytes);
  return executor;
}

}  // namespace
}  // namespace tf::sdk::cpu

namespace tf::sdk {

const Target& cpu_target() {
  static constexpr Target kTarget{cpu::plan, cpu::load};
  return kTarget;
}

}  // namespace tf::sdk
