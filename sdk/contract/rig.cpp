#include "sdk/contract/rig.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <exception>
#include <mutex>
#include <string_view>

#ifdef TF_WITH_CUDA
#include "sdk/cuda/launch.h"
#endif

namespace tf::sdk::contract {
namespace {

constexpr uint8_t kGuard = 0xA5;

Where where_is(const tf_target& target) {
  const std::string_view name = target.name;
  if (name == "cpu") return Where::kCpu;
  if (name == "cuda" && std::ranges::count(kTargets, Where::kCuda) != 0) return Where::kCuda;
  throw Error(TF_UNSUPPORTED, "the plugin was built without the " + std::string(name) + " target");
}

}  // namespace

Rig::Rig(const tf_device& device, uint64_t seed, bool small)
    : device_(device),
      where_(where_is(*device.target)),
      seed_(seed),
      small_(small),
      stream_(device.stream(&device, 0)),
      pool_(std::max(device.target->threads, 1U)) {}

void Rig::copy(void* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
#ifdef TF_WITH_CUDA
  if (where_ == Where::kCuda) {
    cuda::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, static_cast<cudaStream_t>(stream_)), "copying");
    return finish();
  }
#endif
  std::memcpy(to, from, bytes);
}

void Rig::fill(void* to, uint8_t byte, size_t bytes) const {
#ifdef TF_WITH_CUDA
  if (where_ == Where::kCuda) {
    return cuda::check(cudaMemsetAsync(to, byte, bytes, static_cast<cudaStream_t>(stream_)), "filling a buffer");
  }
#endif
  std::memset(to, byte, bytes);
}

void Rig::finish() const {
#ifdef TF_WITH_CUDA
  if (where_ == Where::kCuda) cuda::check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream_)), "running");
#endif
}

void Rig::split(size_t count, size_t item_cost, const std::function<void(cpu::Range)>& body) {
  std::mutex mutex;
  std::exception_ptr thrown;
  size_t thrown_at = count;
  pool_.split(count, item_cost, [&](cpu::Range range) {
    try {
      body(range);
    } catch (...) {
      // The earliest wins, so that the message does not depend on the threads.
      const std::scoped_lock lock(mutex);
      if (range.begin > thrown_at) return;
      thrown = std::current_exception();
      thrown_at = range.begin;
    }
  });
  if (thrown) std::rethrow_exception(thrown);
}

Buffer::Buffer(Rig& rig, Use use, size_t bytes, uint8_t fill)
    : rig_(rig), use_(use), bytes_(bytes), fill_(fill), memory_(rig.device(), bytes + 2 * kGuardBytes) {
  rig.fill(data() - kGuardBytes, kGuard, kGuardBytes);
  rig.fill(data() + bytes, kGuard, kGuardBytes);
  reset();
}

std::vector<std::byte> Buffer::read() const {
  std::vector<std::byte> bytes(bytes_);
  rig_.copy(bytes.data(), data(), bytes_);
  return bytes;
}

bool Buffer::guards_whole() const {
  std::array<uint8_t, 2 * kGuardBytes> guards{};
  rig_.copy(guards.data(), data() - kGuardBytes, kGuardBytes);
  rig_.copy(guards.data() + kGuardBytes, data() + bytes_, kGuardBytes);
  return std::ranges::all_of(guards, [](uint8_t byte) { return byte == kGuard; });
}

void Buffer::reset() const {
  if (start_.empty()) {
    rig_.fill(data(), fill_, bytes_);
  } else {
    rig_.copy(data(), start_.data(), bytes_);
  }
}

}  // namespace tf::sdk::contract
