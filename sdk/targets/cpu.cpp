// The CPU target. Weights are read where the checkpoint maps them, and all work is done by the time it is queued.
#include <cstring>
#include <vector>

#include "sdk/formats/loading.h"
#include "sdk/ops/linear/cpu.h"
#include "sdk/targets/target.h"

namespace tf::sdk {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const tf_device& device) : pool_(device.target->threads), queue_{pool_, device} {}

  void* host_memory(size_t bytes) override {
    return host_memory_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
  }

  void load(std::span<const MatrixStack* const> stacks, std::span<std::byte> /*workspace*/) override {
    for (const MatrixStack* stack : stacks) {
      for (const Matrix& matrix : stack->stored) refuse_nan_codes(matrix);
    }
    const uint64_t bytes = stored_bytes(stacks);
    queue_.device.progress(&queue_.device, bytes, bytes);
  }

  void clear(void* data, size_t bytes) override { std::memset(data, 0, bytes); }

  void copy(const Copy& copy) override {
    for (size_t row = 0; row < copy.rows; ++row) {
      std::memcpy(static_cast<std::byte*>(copy.to) + row * copy.to_stride,
                  static_cast<const std::byte*>(copy.from) + row * copy.from_stride, copy.bytes);
    }
  }

  void run(const Step& step, const Pass& pass) override { step.run(queue_, pass); }
  std::function<void()> record(const Steps& /*steps*/, const Pass& /*pass*/) override { return {}; }
  void steer(std::span<const tf_steering* const> /*rows*/, const Rows& /*logits*/) override {}
  void wait(const char* /*doing*/) override {}

 private:
  cpu::ThreadPool pool_;
  cpu::Queue queue_;
  std::vector<std::unique_ptr<std::byte[]>> host_memory_;
};

}  // namespace

const Target& Target::cpu() {
  static constexpr Target kTarget{
      .name = "cpu",
      .where = Where::kCpu,
      .samples = false,
      .defers_stores = false,
      .piece_rows = 128,
      .prefill_rows = 128,
      .least_workspace = 0,
      .numerics = [](const tf_target&) { return std::string("cpu/int16/") + sdk::cpu::simd_name(); },
      .open = [](const tf_device& device, uint32_t) -> std::unique_ptr<Backend> {
        return std::make_unique<CpuBackend>(device);
      }};
  return kTarget;
}

}  // namespace tf::sdk
