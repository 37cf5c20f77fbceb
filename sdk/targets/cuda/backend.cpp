// The CUDA target. Prompt pieces run launch by launch, and rounds as graphs.
#include <vector>

#include "sdk/base/device_buffer.h"
#include "sdk/cuda/hopper.h"
#include "sdk/ops/sample/cuda_steer.h"
#include "sdk/targets/cuda/record.h"
#include "sdk/targets/cuda/upload.h"
#include "sdk/targets/target.h"

namespace tf::sdk {
namespace {

using cuda::check;

cuda::Queue open_queue(const tf_device& device, uint32_t index) {
  constexpr uint32_t kFirstWithOverlap = 90;
  const uint32_t capability = device.target->compute_capability;
  return {static_cast<cudaStream_t>(device.stream(&device, index)), capability >= kFirstWithOverlap,
          cuda::hopper_kernels_allowed(capability)};
}

// Room for a mask on every row, and one list of all tokens. What does not fit goes in several launches.
size_t steering_bytes(uint32_t vocab) {
  return (kMaxRoundRows * cuda::steering_words(vocab, 0) + cuda::steering_words(vocab, vocab)) * sizeof(uint32_t);
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const tf_device& device, uint32_t vocab)
      : device_(device),
        main_(open_queue(device, 0)),
        side_(open_queue(device, 1)),
        steering_(device, steering_bytes(vocab), TF_MEMORY_PINNED) {}

  ~CudaBackend() override { cudaStreamSynchronize(main_.stream); }

  void* host_memory(size_t bytes) override { return pinned_.emplace_back(device_, bytes, TF_MEMORY_PINNED).data(); }

  void load(std::span<const MatrixStack* const> stacks, std::span<std::byte> workspace) override {
    if (!stacks.empty()) cuda::upload_matrices(stacks, device_, workspace.data());
    clear(workspace.data(), workspace.size());
  }

  void clear(void* data, size_t bytes) override {
    check(cudaMemsetAsync(data, 0, bytes, main_.stream), "clearing memory");
  }

  void copy(const Copy& copy) override {
    check(copy.rows == 1 ? cudaMemcpyAsync(copy.to, copy.from, copy.bytes, cudaMemcpyDefault, main_.stream)
                         : cudaMemcpy2DAsync(copy.to, copy.to_stride, copy.from, copy.from_stride, copy.bytes,
                                             copy.rows, cudaMemcpyDefault, main_.stream),
          "copying");
  }

  void run(const Step& step, const Pass& pass) override { step.run(cuda::queue_for(pass.role, main_), pass); }

  std::function<void()> record(const Steps& steps, const Pass& pass) override {
    return [graph = std::make_shared<cuda::Graph>(cuda::record(steps, pass, main_, side_)), stream = main_.stream] {
      graph->launch(stream);
    };
  }

  void steer(std::span<const tf_steering* const> rows, const Rows& logits) override {
    const std::span words(steering_.as<uint32_t>(), steering_.bytes() / sizeof(uint32_t));
    const cuda::Queue queue{main_.stream};
    cuda::Steer op{logits, words.data()};
    for (uint32_t row = 0; row < rows.size(); ++row) {
      while (rows[row] != nullptr && !op.add(row, *rows[row], words)) {
        cuda::run(queue, op);
        wait("steering a round");
        op.count = op.used_words = 0;
      }
    }
    cuda::run(queue, op);
  }

  void wait(const char* doing) override { check(cudaStreamSynchronize(main_.stream), doing); }

 private:
  const tf_device& device_;
  const cuda::Queue main_;
  const cuda::Queue side_;
  DeviceBuffer steering_;
  std::vector<DeviceBuffer> pinned_;
};

}  // namespace

const Target& Target::cuda() {
  static constexpr Target kTarget{
      .name = "cuda",
      .where = Where::kCuda,
      .samples = true,
      .defers_stores = true,
      .piece_rows = 1024,
      .prefill_rows = kMaxPrefillRows,
      .least_workspace = sdk::cuda::kStagingBytes,
      .numerics = [](const tf_target& target) { return "cuda/sm_" + std::to_string(target.compute_capability); },
      .open = [](const tf_device& device, uint32_t vocab) -> std::unique_ptr<Backend> {
        return std::make_unique<CudaBackend>(device, vocab);
      }};
  return kTarget;
}

}  // namespace tf::sdk
