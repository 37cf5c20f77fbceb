// tf.kernels/1, for a plugin's `capability` to return.
#pragma once

#include "abi/kernels.h"
#include "sdk/contract/case.h"
#include "sdk/records/records.h"

namespace tf::sdk::contract {

// Calls add_NAME_cases of every NAME_case.cpp in the SDK. The build writes it.
void add_sdk_cases(Cases& cases);

tf_status run_contract(void (*add_first)(Cases&), const tf_device* device, const tf_contract_options* options,
                       tf_contract_sink sink, void* user, tf_error* error);

template <void (*kAddFirst)(Cases&)>
inline constexpr tf_kernels kKernelsTable{TF_KERNELS_SIZE, records::record_at, records::usage_at,
                                          [](auto... args) { return run_contract(kAddFirst, args...); }};

// The plugin's records, the planted controls, and the cases that it has registered.
inline const tf_kernels* kernels_table() { return &kKernelsTable<nullptr>; }
// The same with the cases of the SDK's ops, which links those ops in.
inline const tf_kernels* kernels_table_with_sdk_ops() { return &kKernelsTable<add_sdk_cases>; }

}  // namespace tf::sdk::contract
