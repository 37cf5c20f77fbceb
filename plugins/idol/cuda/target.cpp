#include "plugins/idol/target.h"

#include <algorithm>
#include <numeric>

#include "plugins/idol/cuda/builder.h"
#include "sdk/cuda/hopper.h"
#include "sdk/program/cuda_turns.h"

namespace tf::idol::cuda {
namespace {

using sdk::Error;

constexpr double kTurnMilliseconds = 12;  // at most, so about 10
// What the kernels' grids and their 32-bit pixel numbers reach.
constexpr uint64_t kMostPixels = uint64_t{1} << 25;
constexpr uint32_t kMostSide = 65535 * 8;

Arithmetic arithmetic_for(const Setup& setup, const tf_target& target) {
  if (setup.precision != TF_PRECISION_FP32 && setup.precision != TF_PRECISION_SPLIT) {
    throw Error(TF_UNSUPPORTED, "the CUDA target computes in fp32 or split; the yardsticks run on the CPU");
  }
  return {setup.precision == TF_PRECISION_SPLIT, sdk::cuda::hopper_kernels_allowed(target.compute_capability)};
}

// The jobs that need the most are a strip one patch high, whose tiles are the emptiest.
template <typename Job>
Job largest_job(const Vae& vae, const Setup& setup) {
  if (setup.max_pixels > kMostPixels) {
    throw Error(TF_UNSUPPORTED, "the CUDA target takes pictures of at most " + std::to_string(kMostPixels) + " pixels");
  }
  const uint32_t side = vae.patch_pixels();
  return {.size = {std::max<uint32_t>(setup.max_pixels / side / side, 1) * side, side}, .stages = {}};
}

struct Sizes {
  Sizes(const Vae& vae, const Setup& setup, Arithmetic arithmetic, const KernelSink& chosen = {}) {
    const auto measure = [&](const auto& job) {
      Builder build(arithmetic, {}, chosen);
      lower(build, vae, job);
      for (size_t i = 0; i < kRegions; ++i) regions[i] = std::max(regions[i], build.memory.regions[i].peak());
      return build.memory.weights.peak();
    };
    if (setup.encodes) encoder_weights = measure(largest_job<Encoding>(vae, setup));
    if (setup.decodes) decoder_weights = measure(largest_job<Decoding>(vae, setup));
  }

  size_t workspace() const { return std::reduce(regions.begin(), regions.end()); }

  size_t encoder_weights = 0;
  size_t decoder_weights = 0;
  std::array<size_t, kRegions> regions{};
};

// To be changed with any weight's packing, or with their order.
const char* layout_id(Arithmetic arithmetic) { return arithmetic.split ? "idol-cuda-split/1" : "idol-cuda-fp32/1"; }

class CudaRunner final : public Runner {
 public:
  CudaRunner(const Vae& vae, const Setup& setup, const tf_device& device)
      : vae_(vae),
        arithmetic_(arithmetic_for(setup, *device.target)),
        sizes_(vae, setup, arithmetic_),
        queue_{static_cast<cudaStream_t>(device.stream(&device, 0)), device.target->compute_capability >= 90,
               arithmetic_.hopper},
        workspace_(device, sizes_.workspace()),
        blas_(device),
        encoder_weights_(device, "idol.encoder", layout_id(arithmetic_), sizes_.encoder_weights),
        decoder_weights_(device, "idol.decoder", layout_id(arithmetic_), sizes_.decoder_weights) {
    sdk::cuda::Staging staging(device, queue_.stream);
    const auto load = [&](const auto& job, sdk::DeviceBuffer& weights) {
      fill_once(device, weights, built(job, weights).uploads, staging);
    };
    if (setup.encodes) load(largest_job<Encoding>(vae, setup), encoder_weights_);
    if (setup.decodes) load(largest_job<Decoding>(vae, setup), decoder_weights_);
  }

  ~CudaRunner() override { static_cast<void>(cudaStreamSynchronize(queue_.stream)); }

  void begin(const Encoding& job) override { start(job, encoder_weights_); }
  void begin(const Decoding& job) override { start(job, decoder_weights_); }
  bool step() override { return turns_.take(queue_); }

 private:
  template <typename Job>
  Builder built(const Job& job, const sdk::DeviceBuffer& weights) {
    Memory memory{.weights = sdk::Arena(weights.data()), .regions = {}, .blas = &blas_};
    sdk::Arena whole(workspace_.data());
    for (size_t i = 0; i < kRegions; ++i) memory.regions[i] = sdk::Arena(whole.take<std::byte>(sizes_.regions[i]));
    Builder build(arithmetic_, memory);
    lower(build, vae_, job);
    return build;
  }

  template <typename Job>
  void start(const Job& job, const sdk::DeviceBuffer& weights) {
    turns_.begin({});
    Builder build = built(job, weights);
    const bool fits = std::ranges::equal(build.memory.regions, sizes_.regions, std::less_equal(), &sdk::Arena::peak);
    if (!fits || std::max(job.size.width, job.size.height) > kMostSide) {
      throw Error(TF_BAD_ARGUMENT, "a picture of " + std::to_string(job.size.width) + "x" +
                                       std::to_string(job.size.height) + " is more than the CUDA target has room for");
    }
    turns_.begin(std::move(build.steps));
  }

  const Vae& vae_;
  const Arithmetic arithmetic_;
  const Sizes sizes_;
  const Queue queue_;
  sdk::DeviceBuffer workspace_;
  sdk::cuda::Blas blas_;
  sdk::DeviceBuffer encoder_weights_;
  sdk::DeviceBuffer decoder_weights_;
  sdk::cuda::Turns turns_{kTurnMilliseconds};
};

Needs plan(const Vae& vae, const Setup& setup, const tf_target& target, const KernelSink& chosen) {
  const Arithmetic arithmetic = arithmetic_for(setup, target);
  const Sizes sizes(vae, setup, arithmetic, chosen);
  if (arithmetic.split) {
    chosen("convolution", arithmetic.hopper ? "hopper_split_conv" : "split_conv");
    chosen("group norm", "norm_merge, norm_split");
    chosen("attention", "cuBLASLt on bf16 terms, softmax_split");
  } else {
    chosen("convolution", "conv_3x3");
    chosen("group norm", "two passes, norm_apply");
    chosen("attention", "cuBLASLt in fp32, softmax_rows");
  }
  return {setup.precision, sizes.encoder_weights + sizes.decoder_weights,
          sizes.workspace() + sdk::cuda::Blas::kWorkspaceBytes};
}

std::unique_ptr<Runner> load(const Vae& vae, const Setup& setup, const tf_device& device) {
  return std::make_unique<CudaRunner>(vae, setup, device);
}

}  // namespace
}  // namespace tf::idol::cuda

const tf::idol::Target& tf::idol::Target::cuda() {
  static constexpr Target kTarget{cuda::plan, cuda::load};
  return kTarget;
}
