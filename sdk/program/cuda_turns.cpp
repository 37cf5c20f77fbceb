#include "sdk/program/cuda_turns.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <vector>

namespace tf::sdk::cuda {
namespace {

void send(const Upload& upload, Staging& staging) {
  if (upload.bytes <= Staging::kPieceBytes) {
    return staging.send(upload.to, upload.bytes,
                        [&](std::byte* piece) { upload.fill(std::memset(piece, 0, upload.bytes)); });
  }
  std::vector<std::byte> whole(upload.bytes);
  upload.fill(whole.data());
  for (size_t first = 0; first < whole.size(); first += Staging::kPieceBytes) {
    const size_t bytes = std::min(Staging::kPieceBytes, whole.size() - first);
    staging.send(static_cast<std::byte*>(upload.to) + first, bytes,
                 [&](std::byte* piece) { std::memcpy(piece, &whole[first], bytes); });
  }
}

}  // namespace

void fill_once(const tf_device& device, DeviceBuffer& buffer, std::span<const Upload> uploads, Staging& staging) {
  if (buffer.filled()) return;
  for (const Upload& upload : uploads) {
    send(upload, staging);
    const auto offset = static_cast<size_t>(static_cast<std::byte*>(upload.to) - buffer.as<std::byte>());
    device.progress(&device, offset + upload.bytes, buffer.bytes());
  }
  staging.finish();
  buffer.mark_filled();
}

bool Turns::take(const Queue& queue) {
  const auto started = std::chrono::steady_clock::now();
  double cost = 0;
  for (; next_ < steps_.size(); ++next_) {
    const Step& step = steps_[next_];
    if (cost > 0 && (cost + step.cost) * pace_ > most_milliseconds_) break;
    cost += step.cost;
    step.run(queue);
  }
  check(cudaStreamSynchronize(queue.stream), "running a program");

  const std::chrono::duration<double, std::milli> spent = std::chrono::steady_clock::now() - started;
  const bool done = next_ == steps_.size();
  // A program's last turn may be too short to tell the card's speed.
  if (cost > 0 && (!done || spent.count() > most_milliseconds_)) {
    pace_ = std::clamp(spent.count() / cost, pace_ / 2, pace_ * 2);
  }
  return done;
}

}  // namespace tf::sdk::cuda
