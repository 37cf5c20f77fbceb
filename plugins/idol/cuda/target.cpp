#include "plugins/idol/target.h"

#include <algorithm>
#include <map>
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
Job largest_job(const Vae& vae, const Setup& setup, Weights weights) {
  if (setup.max_pixels > kMostPixels) {
    throw Error(TF_UNSUPPORTED, "the CUDA target takes pictures of at most " + std::to_string(kMostPixels) + " pixels");
  }
  const uint32_t side = vae.patch_pixels();
  return {
      .size = {std::max<uint32_t>(setup.max_pixels / side / side, 1) * side, side}, .stages = {}, .weights = weights};
}

struct Sizes {
  Sizes(const Vae& vae, const Setup& setup, Arithmetic arithmetic, const KernelSink& chosen = {}) {
    const auto measure = [&](const auto& job) {
      Builder build(arithmetic, job.weights, {}, chosen);
      lower(build, vae, job);
      for (size_t i = 0; i < kRegions; ++i) regions[i] = std::max(regions[i], build.memory.regions[i].peak());
      return build.memory.weights.peak();
    };
    for (const Weights set : vae.weight_sets()) {
      if (setup.encodes) encoder_weights[set] = measure(largest_job<Encoding>(vae, setup, set));
      if (setup.decodes) decoder_weights[set] = measure(largest_job<Decoding>(vae, setup, set));
    }
  }

  size_t workspace() const { return std::reduce(regions.begin(), regions.end()); }
  size_t weights() const {
    size_t total = 0;
    for (const auto& [set, bytes] : encoder_weights) total += bytes;
    for (const auto& [set, bytes] : decoder_weights) total += bytes;
    return total;
  }

  std::map<Weights, size_t> encoder_weights;
  std::map<Weights, size_t> decoder_weights;
  std::array<size_t, kRegions> regions{};
};

// To be changed with any weight's packing, or with their order.
std::string layout_id(Arithmetic arithmetic, Weights weights) {
  return std::string(arithmetic.split ? "idol-cuda-split/2" : "idol-cuda-fp32/2") +
         (weights == Weights::kRounded ? " rounded" : "");
}

class CudaRunner final : public Runner {
 public:
  CudaRunner(const Vae& vae, const Setup& setup, const tf_device& device)
      : vae_(vae),
        arithmetic_(arithmetic_for(setup, *device.target)),
        sizes_(vae, setup, arithmetic_),
        queue_{static_cast<cudaStream_t>(device.stream(&device, 0)), device.target->compute_capability >= 90,
               arithmetic_.hopper},
        workspace_(device, sizes_.workspace()),
        blas_(device) {
    sdk::cuda::Staging staging(device, queue_.stream);
    const std::vector<Weights> sets = vae.weight_sets();
    const auto load = [&](const auto& job, const char* name, size_t bytes, sdk::DeviceBuffer& weights) {
      weights = sdk::DeviceBuffer(device, name, layout_id(arithmetic_, job.weights).c_str(), bytes);
      fill_once(device, weights, built(job, weights, job.weights == sets.back() ? &device : nullptr).uploads, staging);
    };
    for (const auto& [set, bytes] : sizes_.encoder_weights) {
      load(largest_job<Encoding>(vae, setup, set), "idol.encoder", bytes, encoder_weights_[set]);
    }
    for (const auto& [set, bytes] : sizes_.decoder_weights) {
      load(largest_job<Decoding>(vae, setup, set), "idol.decoder", bytes, decoder_weights_[set]);
    }
  }

  ~CudaRunner() override { static_cast<void>(cudaStreamSynchronize(queue_.stream)); }

  void begin(const Encoding& job) override { start(job, encoder_weights_.at(job.weights)); }
  void begin(const Decoding& job) override { start(job, decoder_weights_.at(job.weights)); }
  bool step() override { return turns_.take(queue_); }

 private:
  template <typename Job>
  Builder built(const Job& job, const sdk::DeviceBuffer& weights, const tf_device* releases_to = nullptr) {
    Memory memory{.weights = sdk::Arena(weights.data()), .regions = {}, .blas = &blas_, .releases_to = releases_to};
    sdk::Arena whole(workspace_.data());
    for (size_t i = 0; i < kRegions; ++i) memory.regions[i] = sdk::Arena(whole.take<std::byte>(sizes_.regions[i]));
    Builder build(arithmetic_, job.weights, memory);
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
  std::map<Weights, sdk::DeviceBuffer> encoder_weights_;
  std::map<Weights, sdk::DeviceBuffer> decoder_weights_;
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
  return {setup.precision, sizes.weights(), sizes.workspace() + sdk::cuda::Blas::kWorkspaceBytes};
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
