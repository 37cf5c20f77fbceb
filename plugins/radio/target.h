// What a target does for a tower. The job above it checks every call, chooses the grids and writes the labels.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "abi/device.h"
#include "plugins/radio/tower.h"
#include "sdk/base/plugin.h"

namespace tf::radio {

// No source picture has a longer side, so one line of it always fits a small staging buffer.
inline constexpr uint32_t kMaxSourceSide = 1U << 19;

struct Grid {
  uint32_t width = 0;
  uint32_t height = 0;

  uint64_t count() const { return uint64_t{width} * height; }
};

// One picture or one tubelet through the tower. Every pointer is to host memory.
struct Pass {
  // Each [height, width, RGB]. One goes through the embedder; two, which may be the same, through the video embedder.
  std::span<const uint8_t* const> frames;
  uint32_t width = 0;
  uint32_t height = 0;
  Grid grid;  // of patches: at most max_patches over all frames, and even both ways if there is a projector

  uint16_t* rows = nullptr;   // with a projector: bf16 [patches / 4, its outputs]
  float* summary = nullptr;   // without one: [summary rows, width]
  float* features = nullptr;  // and, unless null, [patches, width]
};

// A tower loaded. A result's bits depend only on its own pass.
class Encoder {
 public:
  virtual ~Encoder() = default;
  // Abandons any unfinished pass. What `pass` points to stays valid while its steps run.
  virtual void begin(const Pass& pass) = 0;
  // Does a short stretch of the work and leaves the device idle. True once the outputs are whole.
  virtual bool step() = 0;
};

struct Needs {
  uint64_t weight_bytes = 0;
  uint64_t workspace_bytes = 0;  // for the largest pass
};

using sdk::KernelSink;

struct Target {
  // Opens no device and reads no weight. Throws TF_UNSUPPORTED, naming the kernel, for a geometry it cannot run.
  Needs (*plan)(const Tower& tower, const tf_target& target, const KernelSink& chosen);
  // The tower and the device outlive the encoder.
  std::unique_ptr<Encoder> (*load)(const Tower& tower, const tf_device& device);

  static const Target& cpu();
  static const Target& cuda();
};

}  // namespace tf::radio
