#include "sdk/cuda/hopper.h"

#include <cstdlib>

#include "sdk/records/records.h"

namespace tf::sdk::cuda {
namespace {

// A plugin's records tell. A program has none, and was built as the SDK was.
bool built_for_hopper() {
  for (uint64_t i = 0; const tf_kernel_record* record = records::record_at(i); ++i) {
    if (std::string_view(record->architecture) == "sm_90a") return true;
  }
#ifdef TF_SDK_HAS_SM_90A
  return records::record_at(0) == nullptr;
#else
  return false;
#endif
}

bool portable_only() {
  const char* value = std::getenv("TF_PORTABLE_KERNELS");
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

}  // namespace

bool hopper_kernels_allowed(uint32_t compute_capability) {
  return compute_capability == 90 && !portable_only() && built_for_hopper();
}

}  // namespace tf::sdk::cuda
