// The kernel records of the plugin that this is linked into, as tf.kernels/1 gives them out.
#pragma once

#include <cstdint>
#include <string_view>

#include "abi/kernels.h"

namespace tf::sdk::records {

// A GPU function is Hopper-only by its name.
constexpr bool is_hopper_only(std::string_view name) { return name.starts_with("hopper_"); }

// One for each function and SM built. A build without CUDA has none, nor has anything but a tf_add_plugin target.
const tf_kernel_record* record_at(uint64_t index) noexcept;
tf_status usage_at(uint64_t index, tf_kernel_usage* usage, tf_error* error) noexcept;

// A record of the kernel that has this address on the host; null if there is none.
const tf_kernel_record* record_of(const void* function);

}  // namespace tf::sdk::records
