// tf.kernels/1, for a plugin's `capability` to return.
#pragma once

#include "abi/kernels.h"

namespace tf::sdk::contract {

// The plugin's records, the planted controls, and the cases that it has registered.
const tf_kernels* kernels_table();
// The same with the cases of the SDK's ops, which links those ops in.
const tf_kernels* kernels_table_with_sdk_ops();

}  // namespace tf::sdk::contract
