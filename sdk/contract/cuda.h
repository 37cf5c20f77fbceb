// A trial's buffers as CUDA kernels take them. A build without CUDA gets the trial alone.
#pragma once

#include <vector>

#include "sdk/contract/streams.h"
#include "sdk/contract/trial.h"

#ifdef TF_WITH_CUDA

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::contract {

cuda::Queue queue(const Trial& trial);

inline cuda::Rows as_rows(const Tensor& tensor) { return {tensor.as<float>(), tensor.width}; }
inline cuda::Operand as_operand(const Tensor& tensor) { return {tensor.as<uint16_t>(), tensor.width}; }

cuda::Batch batch_of(const std::vector<Window>& windows);
// Makes the batch an input of the trial.
cuda::Pass pass_of(Trial& trial, cuda::Role role, const cuda::Batch& batch);
// For a kernel that only asks how many rows there are.
cuda::Pass pass_of(Trial& trial, cuda::Role role = cuda::Role::kDecode);

// Trial::run for one of the SDK's ops.
template <typename Op>
void run_op(Trial& trial, const cuda::Pass& pass, const Op& op) {
  trial.run([&] { run(queue(trial), pass, op); });
}

}  // namespace tf::sdk::contract

#endif
