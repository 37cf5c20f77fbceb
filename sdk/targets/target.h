// What differs between the CPU and CUDA, apart from the ops' kernels.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "abi/generate.h"
#include "sdk/lowering/program.h"

namespace tf::sdk {

// `rows` stretches of `bytes`. Either side may be in host memory or in the target's.
struct Copy {
  void* to;
  const void* from;
  size_t bytes;
  size_t rows = 1;
  size_t to_stride = bytes;
  size_t from_stride = bytes;
};

// One instance's queue on its device. Work may only be queued until wait(), and ends before the backend does.
class Backend {
 public:
  virtual ~Backend() = default;

  // Host memory that lives as long as the backend, and that queued copies may use.
  virtual void* host_memory(size_t bytes) = 0;
  template <typename T>
  T* host_array(size_t count) {
    return static_cast<T*>(host_memory(count * sizeof(T)));
  }
  // Puts the matrices where they were planned, by way of `workspace`.
  virtual void load(std::span<const MatrixStack* const> stacks, std::span<std::byte> workspace) = 0;
  virtual void clear(void* data, size_t bytes) = 0;
  virtual void copy(const Copy& copy) = 0;
  virtual void run(const Step& step, const Pass& pass) = 0;
  // A graph of the steps, for passes of up to this one's counts; empty on a target without graphs.
  virtual std::function<void()> record(const Steps& steps, const Pass& pass) = 0;
  // On a target that samples: applies each row's steering, or null, to its logits. The queue has been waited for since
  // the last time.
  virtual void steer(std::span<const tf_steering* const> rows, const Rows& logits) = 0;
  virtual void wait(const char* doing) = 0;
};

struct Target {
  const char* name;
  Where where;
  bool samples;           // it fills tf_window::drawn and obeys steering; otherwise the host samples from its logits
  bool defers_stores;     // see sdk/engine/deferred_stores.h
  uint32_t piece_rows;    // that the least workspace has room for
  uint32_t prefill_rows;  // the most, where memory allows, unless the model has a limit of its own
  uint64_t least_workspace;
  // Whatever, besides the build, decides a row's bits.
  std::string (*numerics)(const tf_target& target);
  // The device outlives the backend.
  std::unique_ptr<Backend> (*open)(const tf_device& device, uint32_t vocab);

  static const Target& cpu();
  // Defined only in builds with TF_WITH_CUDA.
  static const Target& cuda();
};

}  // namespace tf::sdk
