#include "plugins/idol/target.h"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "plugins/idol/cuda/program.h"
#include "sdk/cuda/hopper.h"

namespace tf::idol::cuda {
namespace {

using sdk::Error;

constexpr double kStepMilliseconds = 12;  // at most, so about 10
// What the kernels' grids and their 32-bit pixel numbers reach.
constexpr uint64_t kMostPixels = uint64_t{1} << 25;
constexpr uint32_t kMostSide = 65535 * 8;

Arithmetic arithmetic_for(const Setup& setup, const tf_target& target) {
  if (setup.precision != TF_PRECISION_FP32 && setup.precision != TF_PRECISION_SPLIT) {
    throw Error(TF_UNSUPPORTED, "the CUDA target computes in fp32 or split; the yardsticks run on the CPU");
  }
  return {setup.precision == TF_PRECISION_SPLIT, sdk::cuda::hopper_kernels_allowed(target.compute_capability)};
}

// The programs that need the most: those of a strip one patch high, whose tiles are the emptiest.
struct Largest {
  Largest(const Vae& vae, const Setup& setup, Arithmetic arithmetic) {
    if (setup.max_pixels > kMostPixels) {
      throw Error(TF_UNSUPPORTED,
                  "the CUDA target takes pictures of at most " + std::to_string(kMostPixels) + " pixels");
    }
    const uint32_t side = vae.patch_pixels();
    const Size strip{std::max<uint32_t>(setup.max_pixels / side / side, 1) * side, side};
    if (setup.encodes) encoder = lower(vae, arithmetic, Encoding{.size = strip, .stages = {}});
    if (setup.decodes) decoder = lower(vae, arithmetic, Decoding{.size = strip, .stages = {}});
    std::ranges::transform(encoder.region_bytes, decoder.region_bytes, region_bytes.begin(), std::ranges::max);
  }

  size_t workspace_bytes() const { return std::reduce(region_bytes.begin(), region_bytes.end()); }

  Program encoder;
  Program decoder;
  std::array<size_t, kRegions> region_bytes{};
};

// To be changed with any weight's packing, or with their order.
const char* layout_id(Arithmetic arithmetic) { return arithmetic.split ? "idol-cuda-split/1" : "idol-cuda-fp32/1"; }

class CudaRunner final : public Runner {
 public:
  CudaRunner(const Vae& vae, Arithmetic arithmetic, const Largest& largest, const tf_device& device)
      : vae_(vae),
        arithmetic_(arithmetic),
        queue_{static_cast<cudaStream_t>(device.stream(&device, 0)), device.target->compute_capability >= 90},
        region_bytes_(largest.region_bytes),
        workspace_(device, largest.workspace_bytes()),
        blas_(device),
        encoder_weights_(device, "idol.encoder", layout_id(arithmetic), largest.encoder.weights),
        decoder_weights_(device, "idol.decoder", layout_id(arithmetic), largest.decoder.weights) {}

  ~CudaRunner() override { static_cast<void>(cudaStreamSynchronize(queue_.stream)); }

  void begin(const Encoding& job) override { start(job, encoder_weights_); }
  void begin(const Decoding& job) override { start(job, decoder_weights_); }

  bool step() override {
    const auto started = std::chrono::steady_clock::now();
    Machine machine{queue_, blas_, *weights_, {}};
    std::exclusive_scan(region_bytes_.begin(), region_bytes_.end(), machine.regions.begin(),
                        workspace_.as<std::byte>());
    double cost = 0;
    for (; next_ < launches_.size(); ++next_) {
      const Launch& launch = launches_[next_];
      if (cost > 0 && (cost + launch.cost) * pace_ > kStepMilliseconds) break;
      cost += launch.cost;
      launch.run(machine);
    }
    sdk::cuda::check(cudaStreamSynchronize(queue_.stream), "running the VAE");
    const std::chrono::duration<double, std::milli> spent = std::chrono::steady_clock::now() - started;
    if (cost > 0) pace_ = std::clamp(spent.count() / cost, pace_ / 2, pace_ * 2);
    return next_ == launches_.size();
  }

 private:
  template <typename Job>
  void start(const Job& job, const Weights& weights) {
    launches_.clear();
    next_ = 0;
    Program program = lower(vae_, arithmetic_, job);
    const bool fits = std::ranges::equal(program.region_bytes, region_bytes_, std::less_equal());
    if (!fits || std::max(job.size.width, job.size.height) > kMostSide) {
      throw Error(TF_BAD_ARGUMENT, "a picture of " + std::to_string(job.size.width) + "x" +
                                       std::to_string(job.size.height) + " is more than the CUDA target has room for");
    }
    launches_ = std::move(program.launches);
    weights_ = &weights;
  }

  const Vae& vae_;
  const Arithmetic arithmetic_;
  const sdk::cuda::Queue queue_;
  const std::array<size_t, kRegions> region_bytes_;
  sdk::DeviceBuffer workspace_;
  sdk::cuda::Blas blas_;
  const Weights encoder_weights_;
  const Weights decoder_weights_;

  const Weights* weights_ = &encoder_weights_;
  std::vector<Launch> launches_;
  size_t next_ = 0;
  double pace_ = 1;  // this card's milliseconds for a unit of cost; it decides only where steps end
};

Needs plan(const Vae& vae, const Setup& setup, const tf_target& target, const KernelSink& chosen) {
  const Arithmetic arithmetic = arithmetic_for(setup, target);
  const Largest largest(vae, setup, arithmetic);
  if (arithmetic.split) {
    chosen("convolution", arithmetic.hopper ? "hopper_split_conv" : "split_conv");
    chosen("group norm", "norm_merge, norm_split");
    chosen("attention", "cuBLASLt on bf16 terms, softmax_split");
  } else {
    chosen("convolution", "conv_3x3");
    chosen("group norm", "two passes, norm_apply");
    chosen("attention", "cuBLASLt in fp32, softmax_rows");
  }
  return {setup.precision, Weights::bytes_for(largest.encoder.weights) + Weights::bytes_for(largest.decoder.weights),
          largest.workspace_bytes() + sdk::cuda::Blas::kWorkspaceBytes};
}

std::unique_ptr<Runner> load(const Vae& vae, const Setup& setup, const tf_device& device) {
  const Arithmetic arithmetic = arithmetic_for(setup, *device.target);
  return std::make_unique<CudaRunner>(vae, arithmetic, Largest(vae, setup, arithmetic), device);
}

}  // namespace
}  // namespace tf::idol::cuda

const tf::idol::Target tf::idol::kCudaTarget{cuda::plan, cuda::load};
