#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "sdk/engine/device_buffer.h"

namespace tf::idol::cuda {

// A tensor in the form that its kernel reads.
struct Weight {
  const void* key = nullptr;  // the part of the Vae that it comes from
  size_t bytes = 0;
  std::function<void(void* to)> write;  // to host memory; it alone reads the checkpoint
};

// Some weights in one named buffer of the host's, which a later build finds filled.
class Weights {
 public:
  static size_t bytes_for(std::span<const Weight> weights);

  Weights(const tf_device& device, const char* name, const char* layout_id, std::span<const Weight> weights);

  template <typename T = float>
  const T* of(const void* key) const {
    return reinterpret_cast<const T*>(buffer_.as<std::byte>() + offsets_.at(key));
  }

 private:
  sdk::DeviceBuffer buffer_;
  std::map<const void*, size_t> offsets_;
};

constexpr size_t aligned(size_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace tf::idol::cuda
