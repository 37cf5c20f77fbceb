#include "sdk/ops/activation/cpu.h"
#include "sdk/targets/cpu/mixer.h"
#include "sdk/targets/cpu/products.h"

namespace tf::sdk::cpu {
namespace {

struct MlpBuffers {
  Rows up;
  Rows gate;

  MlpBuffers(const Mlp& mlp, size_t rows, Scratch& scratch)
      : up(scratch.take(rows, mlp.up.rows)), gate(scratch.take(mlp.gate ? rows : 0, mlp.up.rows)) {}
};

class MlpMixer final : public Mixer {
 public:
  explicit MlpMixer(const Mlp& mlp) : mlp_(mlp) {}

  void run(const Pass& pass, Rows input, Rows output) override {
    Scratch scratch = pass.scratch;
    const MlpBuffers buffers(mlp_, input.count, scratch);
    multiply(pass.pool, mlp_.up, input, buffers.up);
    if (mlp_.gate) {
      multiply(pass.pool, *mlp_.gate, input, buffers.gate);
      pass.pool.for_each(input.count, kExpCost * buffers.up.width,
                         [&](size_t row) { silu_gate(buffers.up[row], buffers.gate[row]); });
    } else {
      pass.pool.for_each(input.count, buffers.up.width, [&](size_t row) { relu2(buffers.up[row]); });
    }
    multiply(pass.pool, mlp_.down, buffers.up, output);
  }

 private:
  const Mlp& mlp_;
};

}  // namespace

MixerBytes measure(const Mlp& mlp) { return {.scratch = scratch_bytes<MlpBuffers>(mlp)}; }

std::unique_ptr<Mixer> lower(const Mlp& mlp, const Setting& /*setting*/) { return std::make_unique<MlpMixer>(mlp); }

}  // namespace tf::sdk::cpu
