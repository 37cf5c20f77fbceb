#include "plugins/radio/target.h"

#include <fmt/core.h>

#include "plugins/radio/cuda/encoder.h"
#include "plugins/radio/cuda/weights.h"
#include "plugins/radio/cuda/workspace.h"
#include "plugins/radio/ops/attention/cuda.h"
#include "plugins/radio/ops/layer_norm/cuda.h"
#include "sdk/cuda/blas.h"
#include "sdk/cuda/hopper.h"

namespace tf::radio {
namespace {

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

Needs plan(const Tower& tower, const tf_target& target, const KernelSink& chosen) {
  require_kernels(tower);
  const bool hopper = sdk::cuda::hopper_kernels_allowed(target.compute_capability);
  chosen("vision attention", hopper ? "hopper_attend_patches" : "attend_patches");
  chosen("vision linear", "cuBLASLt, bf16");
  return {cuda::weight_bytes(tower), cuda::Workspace(tower, nullptr).bytes + sdk::cuda::Blas::kWorkspaceBytes};
}

std::unique_ptr<Encoder> load(const Tower& tower, const tf_device& device) {
  require_kernels(tower);
  return cuda::load_encoder(tower, device);
}

}  // namespace

const Target& cuda_target() {
  static constexpr Target kTarget{plan, load};
  return kTarget;
}

}  // namespace tf::radio
