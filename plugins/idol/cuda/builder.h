// A job as steps. They are built without a device, so the plan learns its needs from the same steps.
#pragma once

#include <array>
#include <utility>

#include "plugins/idol/ops/group_norm.h"
#include "plugins/idol/target.h"
#include "sdk/cuda/blas.h"
#include "sdk/program/step_builder.h"

namespace tf::idol::cuda {

// As Step::cost, on an H100.
constexpr double fma_cost(double multiply_adds) { return multiply_adds / 25e9; }
constexpr double tensor_cost(double multiply_adds) { return multiply_adds / 300e9; }
constexpr double memory_cost(double bytes) { return bytes / 2.5e9; }

struct Arithmetic {
  bool split = false;
  bool hopper = false;
};

// The workspace's arenas. A step's input is in one of the first two, and the other is spare.
enum Region : uint8_t { kFirst, kSecond, kHidden, kSums, kGroups, kRegions };

// What a job is built on. As it is made, it only measures.
struct Memory {
  sdk::Arena weights;  // their places are the same for every size of picture
  std::array<sdk::Arena, kRegions> regions;
  sdk::cuda::Blas* blas = nullptr;
  const tf_device* releases_to = nullptr;  // if set, each upload is its tensor's last
};

// How a convolution's input is held.
enum class Form : uint8_t { kFloats, kTerms, kPicture };

// [height, width, channels] in the workspace.
struct Value {
  void* data = nullptr;
  Shape shape;
  Form form = Form::kFloats;
  const Summary* summaries = nullptr;  // [channels, patches], if its convolution left them
  uint32_t patches = 0;

  float* floats() const { return static_cast<float*>(data); }
  size_t bytes() const { return shape.values() * sizeof(float); }
  Grouped grouped(uint32_t groups = 1) const {
    return {floats(), static_cast<uint32_t>(shape.size.pixels()), shape.channels, shape.channels / groups};
  }
};

inline Shape output_shape(const Conv& conv, Shape input) { return {size_after(conv.window, input.size), conv.outputs}; }

// Where a convolution's result goes.
struct Destination {
  float* values = nullptr;
  bool adds = false;       // to what is there
  bool summarised = true;  // where the kernel can
};

class Builder : public sdk::StepBuilder {
 public:
  Builder(Arithmetic arithmetic, Weights weights, const Memory& memory, const KernelSink& chosen = {})
      : StepBuilder(sdk::Where::kCuda, chosen), memory(memory), arithmetic_(arithmetic), weights_(weights) {}

  Memory memory;

  template <typename Op>
  void add_op(double cost, const Op& op) {
    add(Op::kName, op).cost = cost;
  }
  // The start of a region, whose earlier contents are given up.
  template <typename T = float>
  T* reuse(Region region, size_t count) {
    memory.regions[region].rewind(0);
    return append<T>(region, count);
  }
  // What follows all that the region holds.
  template <typename T = float>
  T* append(Region region, size_t count) {
    return memory.regions[region].take<T>(count);
  }
  // Each call takes the next place among the weights.
  const float* weights(const sdk::Vector& tensor);

  Form form_for(const Conv& conv) const;
  // Writes x to `to` in that form. `norm` is null for Apply::kCopy.
  Value prepare(const Value& x, const Norm* norm, Apply apply, Form form, float* to);
  Value convolve(const Conv& conv, const Value& x, Destination to);

 private:
  // For an upload: gives the tensor's values, and with `is_last` is done with it.
  std::function<std::vector<float>()> reader(const sdk::Vector& tensor, bool is_last = true) const;
  // Gives [means, scales], each of the norm's groups.
  const float* find_statistics(const Value& x, const Norm& norm);
  template <typename Op>
  void add_in_bands(double cost, Op op);

  const Arithmetic arithmetic_;
  const Weights weights_;
};

// Adds attention's result to x, in place. It uses the regions `spare` and kHidden.
Value attend(Builder& build, const Attention& attention, const Value& x, Region spare);

// The job's pointers are only kept.
void lower(Builder& build, const Vae& vae, const Encoding& job);
void lower(Builder& build, const Vae& vae, const Decoding& job);

}  // namespace tf::idol::cuda
