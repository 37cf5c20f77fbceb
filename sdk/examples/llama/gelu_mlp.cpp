// A block of the plugin's own: the SDK's products around the op in gelu_gate.h, on both targets.
#include "gelu_mlp.h"

#include <utility>

#include "gelu_gate.h"
#include "sdk/model/custom_mixer.h"
#include "sdk/targets/cpu/products.h"
#ifdef TF_WITH_CUDA
#include "sdk/targets/cuda/builder.h"
#endif

using namespace tf::sdk;

namespace llama {
namespace {

class OnCpu final : public cpu::Mixer {
 public:
  explicit OnCpu(const Mlp& mlp) : mlp_(mlp) {}

  void run(const cpu::Pass& pass, cpu::Rows input, cpu::Rows output) override {
    cpu::Scratch scratch = pass.scratch;
    const cpu::Rows up = scratch.take(input.count, mlp_.up.rows);
    const cpu::Rows gate = scratch.take(input.count, mlp_.up.rows);
    cpu::multiply(pass.pool, mlp_.up, input, up);
    cpu::multiply(pass.pool, *mlp_.gate, input, gate);
    pass.pool.for_each(input.count, cpu::kExpCost * up.width, [&](size_t row) { gelu_gate(up[row], gate[row]); });
    cpu::multiply(pass.pool, mlp_.down, up, output);
  }

 private:
  const Mlp& mlp_;
};

class GeluMlp final : public CustomMixer {
 public:
  explicit GeluMlp(Mlp mlp) : mlp_(std::move(mlp)) {}

  std::vector<const Matrix*> matrices() const override { return {&mlp_.up, &*mlp_.gate, &mlp_.down}; }

  // The same scratch as the SDK's gated MLP takes.
  cpu::MixerBytes measure_cpu() const override { return cpu::measure(mlp_); }

  std::unique_ptr<cpu::Mixer> lower_cpu(const cpu::Setting& /*setting*/) const override {
    return std::make_unique<OnCpu>(mlp_);
  }

#ifdef TF_WITH_CUDA
  void lower_cuda(cuda::Builder& build, const cuda::Operand& input) const override {
    const GeluGate op{build.project("gate_proj", *mlp_.gate, input), build.project("up_proj", mlp_.up, input),
                      build.operand(mlp_.up.rows)};
    build.add("gelu_gate", op);
    build.chosen("gated activation", "gelu_gate_rows");
    build.add_to_residual("down_proj", mlp_.down, op.output);
  }
#endif

 private:
  Mlp mlp_;
};

}  // namespace

Custom gelu_mlp(const Mlp& weights) { return std::make_shared<GeluMlp>(weights); }

}  // namespace llama
