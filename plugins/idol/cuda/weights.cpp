#include "plugins/idol/cuda/weights.h"

#include "sdk/cuda/launch.h"

namespace tf::idol::cuda {

size_t Weights::bytes_for(std::span<const Weight> weights) {
  size_t bytes = 0;
  for (const Weight& weight : weights) bytes += aligned(weight.bytes);
  return bytes;
}

Weights::Weights(const tf_device& device, const char* name, const char* layout_id, std::span<const Weight> weights)
    : buffer_(device, name, layout_id, bytes_for(weights)) {
  auto* const stream = static_cast<cudaStream_t>(device.stream(&device, 0));
  std::vector<std::byte> staged;
  size_t offset = 0;
  for (const Weight& weight : weights) {
    offsets_[weight.key] = offset;
    std::byte* to = buffer_.as<std::byte>() + offset;
    offset += aligned(weight.bytes);
    if (buffer_.filled()) continue;
    staged.resize(weight.bytes);
    weight.write(staged.data());
    sdk::cuda::check(cudaMemcpyAsync(to, staged.data(), weight.bytes, cudaMemcpyHostToDevice, stream),
                     "uploading weights");
    sdk::cuda::check(cudaStreamSynchronize(stream), "uploading weights");
    device.progress(&device, offset, buffer_.bytes());
  }
  if (!buffer_.filled()) buffer_.mark_filled();
}

}  // namespace tf::idol::cuda
