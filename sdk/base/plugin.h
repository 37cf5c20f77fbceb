// What the C side of every plugin does, whichever capabilities it has. Its calls run inside guarded().
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>

#include "abi/device.h"
#include "abi/inspect.h"
#include "abi/plan.h"
#include "abi/plugin.h"
#include "sdk/base/tensors.h"

namespace tf::sdk {

struct Capability {
  const char* id;  // such as TF_GENERATE
  const void* table;
};

// What tf_plugin_entry returns. `require_own` throws, saying why, for a checkpoint that the plugin does not serve.
const tf_plugin* plugin_table(const char* description, std::initializer_list<Capability> capabilities,
                              void (*require_own)(const tf_checkpoint& checkpoint));

// Until a host is given, warnings go to stderr.
void log_to(const tf_host* host);
void log_warning(const std::string& message);

// These refuse a struct that is null, or shorter than it was in the first release of the ABI.
const tf_checkpoint& checked(const tf_checkpoint* checkpoint, const char* name = "checkpoint");
const tf_target& checked(const tf_target* target);
const tf_device& checked(const tf_device* device);  // with its target
const tf_plan_report& checked(const tf_plan_report* report);

// Throws TF_UNSUPPORTED for a target that is unknown, or not in this build.
Where where_of(const tf_target& target);

// Target::cpu() or Target::cuda(). A build without CUDA need not define the second.
template <typename Target>
const Target& find_target(const tf_target& target) {
  [[maybe_unused]] const Where where = where_of(target);
#ifdef TF_WITH_CUDA
  if (where == Where::kCuda) return Target::cuda();
#endif
  return Target::cpu();
}

// Is told which kernel serves which role, for `tf-host plan`.
using KernelSink = std::function<void(const std::string& role, const std::string& kernel)>;
KernelSink kernel_sink(const tf_plan_report& report);

// Gives the host a traced tensor of 4-byte values, which are in host memory.
void send_trace(tf_trace_sink sink, void* user, const std::string& name, const char* dtype, const void* values,
                std::initializer_list<uint64_t> shape);

// The same for [rows, cols]. Empty if `sink` is null.
using TraceSink =
    std::function<void(const std::string& name, const char* dtype, const void* values, uint32_t rows, uint32_t cols)>;
TraceSink trace_sink(tf_trace_sink sink, void* user);

}  // namespace tf::sdk
