#include <gtest/gtest.h>

#include <array>
#include <functional>

#include "sdk/cuda/launch.h"
#include "tests/sdk/support/errors.h"
#include "tests/sdk/support/target_suite.h"

namespace tf::sdk::test {
namespace {

// Lends memory full of NaNs, as the CPU's does.
class CudaDevice final : public TestDevice {
 public:
  CudaDevice(uint32_t threads, uint32_t compute_capability) : TestDevice(threads, "cuda", compute_capability) {
    for (cudaStream_t& stream : streams_) {
      cuda::check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    }
  }
  ~CudaDevice() override {
    for (cudaStream_t stream : streams_) cudaStreamDestroy(stream);
  }

 private:
  void* allocate(uint32_t memory, uint64_t bytes) override {
    void* data = nullptr;
    cuda::check(memory == TF_MEMORY_PINNED ? cudaMallocHost(&data, bytes) : cudaMalloc(&data, bytes), "allocating");
    if (memory == TF_MEMORY_DEVICE) cuda::check(cudaMemset(data, 0xFF, bytes), "poisoning");
    cuda::check(cudaDeviceSynchronize(), "poisoning");
    return data;
  }
  void deallocate(uint32_t memory, void* data) override {
    (memory == TF_MEMORY_PINNED ? cudaFreeHost : cudaFree)(data);
  }
  void* stream(uint32_t index) override { return streams_.at(index); }

  std::array<cudaStream_t, 2> streams_{};
};

std::unique_ptr<TestDevice> open_cuda(uint32_t threads) {
  int major = 0;
  if (cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0) != cudaSuccess) return nullptr;
  return std::make_unique<CudaDevice>(threads, 10 * major);
}

// As awkward as the kernels allow.
ModelShape awkward_cuda_shape() {
  ModelShape shape = awkward_shape();
  shape.mamba_head_dim = 12;
  shape.state_size = 20;
  shape.head_dim = 64;
  return shape;
}

// Its replies cross 8,192 tokens, where attention's splits first double.
Subject long_context() {
  return {"Long", &cuda_target(), open_cuda, {.blocks = "M*", .max_context = 16384, .heads = 32}, 8150};
}

INSTANTIATE_TEST_SUITE_P(Cuda, TargetSuite,
                         testing::Values(Subject{"Bolt", &cuda_target(), open_cuda, {}},
                                         Subject{"Awkward", &cuda_target(), open_cuda, awkward_cuda_shape()},
                                         long_context()),
                         testing::PrintToStringParamName());

testing::AssertionResult plan_is_refused(const ModelShape& shape, std::initializer_list<std::string_view> words) {
  RandomWeights random(1);
  const Model model = random_model(random, shape);
  const tf_target no_card{TF_TARGET_SIZE, 0, "cuda", 1};
  const auto plan = [&] { cuda_target().plan(model, no_card, [](const std::string&, const std::string&) {}); };
  return refuses(plan, TF_UNSUPPORTED, words);
}

TEST(CudaPlan, NamesTheKernelThatIsMissing) {
  EXPECT_TRUE(plan_is_refused({.blocks = "*", .head_dim = 40}, {"no CUDA kernel", "attention", "40"}));
  EXPECT_TRUE(plan_is_refused({.blocks = "M", .state_size = 19}, {"no CUDA kernel", "state size 19"}));
  EXPECT_TRUE(plan_is_refused({.blocks = "M", .conv_taps = 5}, {"no CUDA kernel", "conv", "5"}));
  EXPECT_TRUE(plan_is_refused({.blocks = "E", .experts = 40, .top_k = 33}, {"no CUDA kernel", "routing", "33"}));
}

}  // namespace
}  // namespace tf::sdk::test
