// An op is a struct of tensors and settings. Its kernel for a target is the overload of `run` for that target's queue:
//
//     struct Scale {
//       static constexpr const char* kName = "scale";
//       Rows values;
//       float factor;
//     };
//     void run(const cpu::Queue& queue, const Pass& pass, const Scale& op);
//     void run(const cuda::Queue& queue, const Pass& pass, const Scale& op);
//
// An op that knows no lanes may leave `pass` out. One with a member `void plan(StepBuilder&)` has it called as it is
// added to a program: there it refuses sizes, takes scratch memory and names its kernels, for the builder's target.
//
// A CUDA kernel is written with sdk/cuda/kernel.cuh. It calls wait_for_inputs() before it touches what the pass writes,
// leaves zeros in the padding of its outputs (sdk/base/tensors.h), and stores no state for rows or runs past the
// batch's.
#pragma once

#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "sdk/base/batch.h"
#include "sdk/base/tensors.h"
#include "sdk/cpu/queue.h"

namespace tf::sdk {

class StepBuilder;

namespace cuda {
struct Queue;  // in sdk/cuda/launch.h, which needs the toolkit; NOLINT(bugprone-forward-declaration-namespace)
}

#ifdef TF_WITH_CUDA
inline constexpr bool kWithCuda = true;
#else
inline constexpr bool kWithCuda = false;
#endif

template <typename Queue, typename Op>
using Kernel = void (*)(const Queue&, const Pass&, const Op&);

// Puts a kernel of the plugin's in place of the SDK's, for one op on one target, in every program of the plugin:
//
//     const Replacement kNorm(my_rms_norm, {"my_rms_norm_rows"});
//
// tf-check then holds it to the op's own cases too. It may call `run` for what it does not serve.
struct Replacement {
  // `names` are the GPU functions that it launches, as in contract::Case::kernels; on the CPU, a name for the plan.
  template <typename Queue, typename Op>
  Replacement(Kernel<Queue, Op> replacing, std::vector<std::string> names)
      : op(Op::kName),
        where(std::is_same_v<Queue, cpu::Queue> ? Where::kCpu : Where::kCuda),
        names(std::move(names)),
        next(std::exchange(first, this)) {
    kernel<Queue, Op> = replacing;
  }

  // Null if that op keeps its kernel there.
  static const Replacement* find(const std::string& op, Where where) {
    const Replacement* entry = first;
    while (entry != nullptr && (entry->op != op || entry->where != where)) entry = entry->next;
    return entry;
  }

  // Both are written only while the library loads.
  template <typename Queue, typename Op>
  static inline Kernel<Queue, Op> kernel = nullptr;
  static inline const Replacement* first = nullptr;

  const char* op;
  Where where;
  std::vector<std::string> names;
  const Replacement* next;
};

// The op's own kernel for that queue; null if it has none.
template <typename Queue, typename Op>
Kernel<Queue, Op> own_kernel() {
  constexpr bool kBuilt = kWithCuda || std::is_same_v<Queue, cpu::Queue>;
  if constexpr (kBuilt && requires(const Queue& queue, const Pass& pass, const Op& op) { run(queue, pass, op); }) {
    return [](const Queue& queue, const Pass& pass, const Op& op) { run(queue, pass, op); };
  } else if constexpr (kBuilt && requires(const Queue& queue, const Op& op) { run(queue, op); }) {
    return [](const Queue& queue, const Pass& /*pass*/, const Op& op) { run(queue, op); };
  } else {
    return nullptr;
  }
}

}  // namespace tf::sdk
