// Runs an op in a trial, on whichever target the case is for.
#pragma once

#include <vector>

#include "sdk/contract/cuda.h"
#include "sdk/contract/rig.h"
#include "sdk/contract/streams.h"
#include "sdk/contract/trial.h"
#include "sdk/program/op.h"

namespace tf::sdk::contract {

inline Rows as_rows(const Tensor& tensor) { return {tensor.as<float>(), tensor.width, tensor.stride()}; }
inline Operand as_operand(const Tensor& tensor) { return {tensor.data, tensor.width, tensor.stride()}; }

Batch batch_of(const std::vector<Window>& windows);
// Makes the batch an input of the trial.
Pass pass_of(Trial& trial, Role role, const Batch& batch);
// For a kernel that only asks how many rows there are.
Pass pass_of(Trial& trial, Role role = Role::kDecode);

// For inside Trial::run. It takes the op's own kernel, or in a case that was copied for a Replacement, that one.
template <typename Op>
void launch_op(const Trial& trial, const Pass& pass, const Op& op) {
  const auto launch = [&]<typename Queue>(const Queue& on) {
    const bool replaced = trial.tests_replacement() && Replacement::kernel<Queue, Op> != nullptr;
    const Kernel<Queue, Op> kernel = replaced ? Replacement::kernel<Queue, Op> : own_kernel<Queue, Op>();
    if (kernel == nullptr) throw std::logic_error("the op has no kernel for the case's target");
    kernel(on, pass, op);
  };
#ifdef TF_WITH_CUDA
  if (trial.on_cuda()) return launch(queue(trial));
#endif
  launch(trial.rig().cpu_queue());
}

template <typename Op>
void run_op(Trial& trial, const Pass& pass, const Op& op) {
  trial.run([&] { launch_op(trial, pass, op); });
}

}  // namespace tf::sdk::contract
