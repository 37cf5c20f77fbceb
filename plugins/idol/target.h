// What a target implements. Failures are thrown as sdk::Error.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "abi/latent.h"
#include "plugins/idol/vae.h"
#include "sdk/base/plugin.h"

namespace tf::idol {

struct Setup {
  uint32_t precision = TF_PRECISION_FP32;
  bool encodes = true;
  bool decodes = true;
  uint64_t max_pixels = 0;  // a job has any size up to this area, with sides that are multiples of patch_pixels()
};

// Of each of Vae::weight_sets(). They are read at load, since the checkpoint's files may change later.
inline std::map<Weights, RowStatistics> all_statistics(const Vae& vae) {
  std::map<Weights, RowStatistics> all;
  for (const Weights weights : vae.weight_sets()) all[weights] = vae.statistics(weights);
  return all;
}

struct Needs {
  uint32_t precision = TF_PRECISION_FP32;  // the one that will be used
  uint64_t weight_bytes = 0;
  uint64_t workspace_bytes = 0;
};

using sdk::KernelSink;
// If set, it is told the result of each step that has a stage name, in host memory.
using StageSink = std::function<void(const std::string& stage, Shape shape, std::span<const float> values)>;

// A job's pointers are to host memory, and stay valid until its last step or the next `begin`.
struct Encoding {
  Size size;
  const uint8_t* pixels = nullptr;  // [height, width, 3]; the encoder takes 2 (byte / 255) - 1
  const float* noise = nullptr;     // [height / scale, width / scale, latent_channels]; null for the mean
  uint32_t zero_rows = 0;
  float* rows = nullptr;  // [zero_rows + patches, row_width]
  StageSink stages;
  Weights weights = Weights::kStored;  // one of Vae::weight_sets()
};

struct Decoding {
  Size size;                      // of the picture
  const float* latent = nullptr;  // [height / scale, width / scale, latent_channels]
  float* picture = nullptr;       // [height, width, 3]: the last step's result as it is
  StageSink stages;
  Weights weights = Weights::kStored;
};

class Runner {
 public:
  virtual ~Runner() = default;
  // Each abandons any unfinished job, and leaves the device alone.
  virtual void begin(const Encoding& job) = 0;
  virtual void begin(const Decoding& job) = 0;
  // Does some of the job and returns with the device idle. True once the output is whole.
  virtual bool step() = 0;
};

struct Target {
  // Reads no tensor and opens no device. Refuses a precision or a width that it has no kernel for.
  Needs (*plan)(const Vae& vae, const Setup& setup, const tf_target& target, const KernelSink& chosen);
  // Takes from `device` all the memory that was planned, and no more later; nor does it read a tensor later.
  // `vae` outlives the runner.
  std::unique_ptr<Runner> (*load)(const Vae& vae, const Setup& setup, const tf_device& device);

  static const Target& cpu();
  static const Target& cuda();
};

}  // namespace tf::idol
