// What every plugin builds its programs with. Building opens no device and reads no weight, so a plan builds the very
// program that will run, on arenas that only measure, and cannot disagree with it about memory or kernels.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "sdk/base/plugin.h"
#include "sdk/error.h"
#include "sdk/program/arena.h"
#include "sdk/program/step.h"

namespace tf::sdk {

// Bytes that loading puts in the target's memory.
struct Upload {
  void* to;
  size_t bytes;
  std::function<void(void* host)> fill;  // `host` is zeroed
};

class StepBuilder {
 public:
  explicit StepBuilder(Where where, KernelSink sink = {}) : where(where), sink_(std::move(sink)) {}

  const Where where;
  Arena lasting;  // zero when the model is loaded, and then left to whoever took it
  Arena scratch;  // may be rewound, and so holds nothing from one block to the next
  std::vector<Upload> uploads;
  Steps steps;
  // These hold for what is added next.
  uint32_t max_rows = 0;      // that a pass may bring
  uint32_t rows_per_run = 0;  // as in Step

  bool on_cuda() const { return where == Where::kCuda; }

  // The op with its kernel for this target. Throws TF_UNSUPPORTED, naming the op, if it has none.
  template <typename Op>
  Step make(std::string name, Op op) {
    if constexpr (requires { op.plan(*this); }) op.plan(*this);
    Step step{.name = std::move(name), .rows_per_run = rows_per_run};
    if (on_cuda()) {
      step.on_cuda = bind<cuda::Queue>(step, op);
    } else {
      step.on_cpu = bind<cpu::Queue>(step, op);
    }
    step.op = std::move(op);
    return step;
  }

  // The result is valid until the next step is added.
  template <typename Op>
  Step& add(std::string name, Op op) {
    return steps.emplace_back(make(std::move(name), std::move(op)));
  }

  // The steps that `lower` adds, taken out again for the caller to place.
  template <typename Lower>
  Steps collect(const Lower& lower) {
    Steps earlier = std::exchange(steps, {});
    lower();
    return std::exchange(steps, std::move(earlier));
  }

  // Room in `arena` for `count` values, which make() gives as a vector when the model is loaded. Zeros follow them.
  template <typename T, typename Make>
  const T* upload(Arena& arena, size_t count, Make make) {
    T* to = arena.take<T>(count);
    uploads.push_back({to, count * sizeof(T), [count, make = std::move(make)](void* host) {
                         const std::vector<T> values = make();
                         if (values.size() > count) throw Error(TF_INTERNAL, "a constant is larger than was planned");
                         std::ranges::copy(values, static_cast<T*>(host));
                       }});
    return to;
  }

  // For an op's plan().
  void name_kernel(const std::string& role, const std::string& kernel) const {
    if (sink_) sink_(role, kernel);
  }
  // On CUDA these throw TF_UNSUPPORTED; the CPU's kernels take any size. `served` says which values have a kernel.
  void need_kernel(bool exists, const std::string& what, uint32_t value, const std::string& served) const {
    if (exists || !on_cuda()) return;
    throw Error(TF_UNSUPPORTED, "no CUDA kernel for " + what + " " + std::to_string(value) + ": there is one for " +
                                    served + ", and the cpu target takes any");
  }
  void need_at_most(const std::string& what, uint32_t value, uint32_t most) const {
    need_kernel(value <= most, what, value, "up to " + std::to_string(most));
  }

 private:
  template <typename Queue, typename Op>
  std::function<void(const Queue&, const Pass&)> bind(Step& step, const Op& op) const {
    Kernel<Queue, Op> kernel = Replacement::kernel<Queue, Op>;
    step.replaced = kernel != nullptr;
    if (step.replaced) {
      for (const std::string& name : Replacement::find(Op::kName, where)->names) {
        name_kernel(std::string(Op::kName) + " replaced", name);
      }
    } else {
      kernel = own_kernel<Queue, Op>();
    }
    if (kernel == nullptr) {
      throw Error(TF_UNSUPPORTED,
                  std::string("the op ") + Op::kName + " has no " + (on_cuda() ? "CUDA" : "CPU") + " kernel");
    }
    return [kernel, op](const Queue& queue, const Pass& pass) { kernel(queue, pass, op); };
  }

  KernelSink sink_;
};

}  // namespace tf::sdk
