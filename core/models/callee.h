#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/util/bytes.h"
#include "core/util/call_board.h"

namespace tf::core {

// For the calls of a plan's instance. `on_cpu` is their pace there.
template <typename Plan>
Callee callee_of(const Plan& plan, Callee::Pace on_cpu) {
  Callee callee = plan.plugin->callee();
  for (const tf_tensor& tensor : plan.checkpoint->tensors())
    callee.weight_gib += static_cast<float>(tensor.bytes) / kGiB;
  callee.pace = plan.target.is_cuda() ? Callee::Pace::kCard : on_cpu;
  return callee;
}

}  // namespace tf::core
