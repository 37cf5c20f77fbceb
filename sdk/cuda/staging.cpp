#include "sdk/cuda/staging.h"

#include <algorithm>

namespace tf::sdk::cuda {

Staging::Staging(const tf_device& device, cudaStream_t stream)
    : stream_(stream), pinned_(device, 2 * kPieceBytes, TF_MEMORY_PINNED) {
  for (size_t i = 0; i < halves_.size(); ++i) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "making an event");
    halves_[i].copied.reset(event);
    halves_[i].data = pinned_.as<std::byte>() + i * kPieceBytes;
  }
}

Staging::~Staging() {
  if (cudaStreamSynchronize(stream_) != cudaSuccess) static_cast<void>(cudaGetLastError());
}

void Staging::queue_copy(const Half& half, void* to, const void* from, size_t bytes) const {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "queueing a copy");
  check(cudaEventRecord(half.copied.get(), stream_), "queueing a copy");
}

void Staging::send(void* to, size_t bytes, const std::function<void(std::byte*)>& fill) {
  const Half& half = halves_[sent_++ % 2];
  check(cudaEventSynchronize(half.copied.get()), "copying to the device");
  fill(half.data);
  queue_copy(half, to, half.data, bytes);
}

void Staging::fetch(const void* from, size_t bytes,
                    const std::function<void(size_t, std::span<const std::byte>)>& take) {
  const auto half_at = [&](size_t offset) -> const Half& { return halves_[offset / kPieceBytes % 2]; };
  const auto ask = [&](size_t offset) {
    if (offset >= bytes) return;
    queue_copy(half_at(offset), half_at(offset).data, static_cast<const std::byte*>(from) + offset,
               std::min(kPieceBytes, bytes - offset));
  };
  ask(0);
  for (size_t offset = 0; offset < bytes; offset += kPieceBytes) {
    ask(offset + kPieceBytes);
    check(cudaEventSynchronize(half_at(offset).copied.get()), "fetching a result");
    take(offset, {half_at(offset).data, std::min(kPieceBytes, bytes - offset)});
  }
}

void Staging::finish() const { check(cudaStreamSynchronize(stream_), "copying to the device"); }

}  // namespace tf::sdk::cuda
