#include "core/device/runtime.h"
#include "core/util/error.h"

namespace tf::core {

bool find_cuda_card(Target& target) {
  target.reason = "this build has no CUDA support";
  return false;
}

std::unique_ptr<Runtime> open_cuda_runtime(const Target& /*target*/) {
  throw InputError("this build has no CUDA support");
}

}  // namespace tf::core
