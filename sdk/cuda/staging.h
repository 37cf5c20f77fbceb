// A pinned buffer through which weights, inputs and results pass. The host works on one half of it while the
// device copies the other.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "sdk/base/device_buffer.h"
#include "sdk/cuda/launch.h"

namespace tf::sdk::cuda {

class Staging {
 public:
  static constexpr size_t kPieceBytes = size_t{2} << 20;

  Staging(const tf_device& device, cudaStream_t stream);
  // Waits for the stream, so memory that outlives this goes back unused, even when loading fails half way.
  ~Staging();

  // Queues the copy of what `fill` writes, at most a piece.
  void send(void* to, size_t bytes, const std::function<void(std::byte*)>& fill);
  // Hands the bytes to `take` piece by piece, each with its offset.
  void fetch(const void* from, size_t bytes, const std::function<void(size_t, std::span<const std::byte>)>& take);
  // Waits for all that the stream holds.
  void finish() const;

 private:
  struct Half {
    std::byte* data = nullptr;
    std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> copied{nullptr, cudaEventDestroy};
  };

  void queue_copy(const Half& half, void* to, const void* from, size_t bytes) const;

  cudaStream_t stream_;
  sdk::DeviceBuffer pinned_;
  std::array<Half, 2> halves_;
  size_t sent_ = 0;
};

}  // namespace tf::sdk::cuda
