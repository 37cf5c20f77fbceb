#pragma once

#include <cstdint>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "abi/plan.h"

namespace tf::sdk::test {

// A checkpoint whose tensors have headers and no data, so that reading a weight crashes; and a record of the plan.
class HeaderCheckpoint {
 public:
  HeaderCheckpoint() = default;
  HeaderCheckpoint(const HeaderCheckpoint&) = delete;
  HeaderCheckpoint& operator=(const HeaderCheckpoint&) = delete;

  void set(const std::string& name, const char* dtype, std::vector<uint64_t> shape) {
    uint64_t bytes = std::string(dtype) == "F32" ? 4 : std::string(dtype).ends_with("16") ? 2 : 1;
    for (const uint64_t extent : shape) bytes *= extent;
    auto& [key, entry] = *tensors_.try_emplace(name).first;
    entry.shape = std::move(shape);
    entry.tensor = {
        TF_TENSOR_SIZE, static_cast<uint32_t>(entry.shape.size()), key.c_str(), dtype, entry.shape.data(), nullptr,
        bytes};
    checkpoint_.tensor_count = tensors_.size();
  }

  void erase(const std::string& name) {
    tensors_.erase(name);
    checkpoint_.tensor_count = tensors_.size();
  }

  const tf_checkpoint& abi() const { return checkpoint_; }
  const tf_plan_report& report() const { return report_; }

  std::map<std::string, std::string> documents;
  std::map<std::string, std::string> reported;  // each tensor's format, or "unused"
  std::map<std::string, std::string> properties;
  std::set<std::string> kernel_roles;

 private:
  struct Entry {
    std::vector<uint64_t> shape;
    tf_tensor tensor;
  };

  static HeaderCheckpoint& of(void* host) { return *static_cast<HeaderCheckpoint*>(host); }

  static const tf_tensor* tensor_at(const tf_checkpoint* self, uint64_t index) {
    if (index >= self->tensor_count) return nullptr;
    return &std::next(of(self->host).tensors_.begin(), static_cast<std::ptrdiff_t>(index))->second.tensor;
  }
  static const tf_tensor* find_tensor(const tf_checkpoint* self, const char* name) {
    const auto& tensors = of(self->host).tensors_;
    return tensors.contains(name) ? &tensors.at(name).tensor : nullptr;
  }
  static const char* document(const tf_checkpoint* self, const char* name) {
    const auto& all = of(self->host).documents;
    return all.contains(name) ? all.at(name).c_str() : nullptr;
  }
  static void on_tensor(const tf_plan_report* self, const tf_tensor* tensor, const char* format) {
    of(self->host).reported[tensor->name] = format != nullptr ? format : "unused";
  }
  static void on_kernel(const tf_plan_report* self, const char* role, const char* /*kernel*/) {
    of(self->host).kernel_roles.insert(role);
  }
  static void on_property(const tf_plan_report* self, const char* key, const char* value) {
    of(self->host).properties[key] = value;
  }

  std::map<std::string, Entry> tensors_;
  tf_checkpoint checkpoint_{TF_CHECKPOINT_SIZE, this, "", "safetensors", 0, tensor_at, find_tensor, document};
  tf_plan_report report_{TF_PLAN_REPORT_SIZE, this, on_tensor, on_kernel, on_property};
};

}  // namespace tf::sdk::test
