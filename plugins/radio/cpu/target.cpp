#include "plugins/radio/target.h"

#include <fmt/core.h>

#include "plugins/radio/cpu/encoder.h"
#include "plugins/radio/ops/attention/cpu.h"
#include "sdk/ops/linear/cpu.h"

namespace tf::radio {
namespace {

void check_geometry(const Tower& tower) {
  if (tower.head_width() <= cpu::kMaxHeadWidth) return;
  throw sdk::Error(TF_UNSUPPORTED,
                   fmt::format("the tower's attention has no cpu kernel for heads of {}; the widest is {}",
                               tower.head_width(), cpu::kMaxHeadWidth));
}

// Matrices are read in place; vectors are widened to fp32.
uint64_t weight_bytes(const Tower& tower) {
  uint64_t bytes = tower.embedder.stored_bytes() + tower.positions.stored_bytes() + tower.prefix.stored_bytes();
  uint64_t floats = tower.final_norm ? 2 * tower.width : 0;
  const auto add = [&](const Linear& linear) {
    bytes += linear.weight.stored_bytes();
    floats += linear.bias.size;
  };
  for (const Block& block : tower.blocks) {
    for (const Linear& part : block.qkv) add(part);
    for (const Linear* linear : {&block.projection, &block.up, &block.down}) add(*linear);
    floats += 4 * tower.width + block.attention_scale.size + block.mlp_scale.size;
  }
  if (tower.video_embedder) bytes += tower.video_embedder->stored_bytes();
  if (tower.projector) {
    bytes += tower.projector->up.stored_bytes() + tower.projector->down.stored_bytes();
    floats += tower.projector->gain.size;
  }
  return bytes + floats * sizeof(float);
}

Needs plan(const Tower& tower, const tf_target& /*target*/, const KernelSink& chosen) {
  check_geometry(tower);
  const char* simd = sdk::cpu::simd_name();
  chosen("tower linear", fmt::format("decoded fp32 tiles ({})", simd));
  chosen("tower attention", fmt::format("running softmax, a query in each lane ({})", simd));
  return {weight_bytes(tower), cpu::Workspace::bytes(tower)};
}

std::unique_ptr<Encoder> load(const Tower& tower, const tf_device& device) {
  check_geometry(tower);
  return std::make_unique<cpu::CpuEncoder>(tower, device);
}

}  // namespace

const Target& Target::cpu() {
  static constexpr Target kTarget{radio::plan, radio::load};
  return kTarget;
}

}  // namespace tf::radio
