#include "sdk/base/plugin.h"

#include <cstdio>
#include <string_view>
#include <vector>

#include "sdk/base/guarded.h"
#include "sdk/base/refusal.h"

namespace tf::sdk {
namespace {

const tf_host* the_host = nullptr;
// The ABI's functions take no context, and a library holds one plugin. Only plugin_table() writes this.
struct Plugin {
  tf_plugin table{};
  std::vector<const char*> ids;  // ended by null
  std::vector<Capability> capabilities;
  void (*require_own)(const tf_checkpoint&) = nullptr;
} plugin;

const void* capability(const char* id) {
  for (const Capability& offered : plugin.capabilities) {
    if (id != nullptr && std::string_view(id) == offered.id) return offered.table;
  }
  return nullptr;
}

tf_status serves(const tf_checkpoint* checkpoint, const char* id, tf_error* error) {
  if (capability(id) == nullptr) return fail(error, TF_NOT_SERVED, "the plugin does not have that capability");
  return guarded(error, [&] { plugin.require_own(checked(checkpoint)); }) == TF_OK ? TF_OK : TF_NOT_SERVED;
}

}  // namespace

const tf_plugin* plugin_table(const char* description, std::initializer_list<Capability> capabilities,
                              void (*require_own)(const tf_checkpoint&)) {
  // Each build of a plugin that wraps this one enters it again, while the one before still reads the table.
  if (!plugin.ids.empty()) return &plugin.table;
  plugin = {.table = {}, .ids = {}, .capabilities = capabilities, .require_own = require_own};
  for (const Capability& offered : capabilities) plugin.ids.push_back(offered.id);
  plugin.ids.push_back(nullptr);
  plugin.table = {TF_PLUGIN_SIZE, TF_ABI_VERSION, description, plugin.ids.data(), capability, serves, nullptr};
  return &plugin.table;
}

void log_to(const tf_host* host) { the_host = host; }

void log_warning(const std::string& message) {
  if (the_host != nullptr) return the_host->log(the_host, TF_LOG_WARNING, message.c_str());
  std::fprintf(stderr, "%s\n", message.c_str());
}

const tf_checkpoint& checked(const tf_checkpoint* checkpoint, const char* name) {
  return checked(checkpoint, TF_SIZE_THROUGH(tf_checkpoint, document), name);
}

const tf_target& checked(const tf_target* target) {
  return checked(target, TF_SIZE_THROUGH(tf_target, threads), "target");
}

const tf_device& checked(const tf_device* device) {
  checked(checked(device, TF_SIZE_THROUGH(tf_device, progress), "device").target);
  return *device;
}

const tf_plan_report& checked(const tf_plan_report* report) {
  return checked(report, TF_SIZE_THROUGH(tf_plan_report, property), "plan report");
}

Where where_of(const tf_target& target) {
  const std::string_view name = target.name != nullptr ? target.name : "";
  if (name == "cpu") return Where::kCpu;
  if (name != "cuda") {
    throw Error(TF_UNSUPPORTED, fmt::format("there is no target \"{}\"; there are cpu and cuda", name));
  }
#ifdef TF_WITH_CUDA
  return Where::kCuda;
#else
  throw Error(TF_UNSUPPORTED, "this plugin has no cuda kernels: it was built without CUDA (-DTF_CUDA=ON)");
#endif
}

KernelSink kernel_sink(const tf_plan_report& report) {
  return [&report](const std::string& role, const std::string& kernel) {
    report.kernel(&report, role.c_str(), kernel.c_str());
  };
}

void send_trace(tf_trace_sink sink, void* user, const std::string& name, const char* dtype, const void* values,
                std::initializer_list<uint64_t> shape) {
  uint64_t bytes = 4;
  for (const uint64_t extent : shape) bytes *= extent;
  const auto rank = static_cast<uint32_t>(shape.size());
  const tf_tensor tensor{TF_TENSOR_SIZE, rank, name.c_str(), dtype, shape.begin(), values, bytes};
  sink(user, &tensor);
}

TraceSink trace_sink(tf_trace_sink sink, void* user) {
  if (sink == nullptr) return {};
  return [=](const std::string& name, const char* dtype, const void* values, uint32_t rows, uint32_t cols) {
    send_trace(sink, user, name, dtype, values, {rows, cols});
  };
}

}  // namespace tf::sdk
