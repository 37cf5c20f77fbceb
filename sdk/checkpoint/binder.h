#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "abi/plan.h"
#include "sdk/checkpoint/config.h"
#include "sdk/checkpoint/quantization.h"
#include "sdk/formats/weights.h"

namespace tf::sdk {

// Finds a model's weights by name, from the tensors' headers alone, and tells the plan of each tensor it takes.
// A tensor that is missing, mis-shaped or in an unknown format is refused by name.
class Binder {
 public:
  // `config` is config.json. `report` may be null.
  Binder(const tf_checkpoint& checkpoint, const Config& config, const tf_plan_report* report);

  // A `.weight` counts as there under compressed-tensors' name for it too.
  bool has(const std::string& tensor) const { return find(tensor) != nullptr || find(tensor + "_packed") != nullptr; }
  // From 1 to kMaxSize. Axis 0 is the innermost, and an axis that the tensor lacks has the extent 1.
  uint32_t extent(const std::string& tensor, uint32_t axis) const;

  // `module`.weight and the scales beside it, in whichever format they are. The shape is the logical one.
  Matrix matrix(const std::string& module, uint64_t rows, uint64_t cols);
  // Each matrix of a GGUF's `module`.weight, which is [count, rows, cols].
  std::vector<Matrix> stacked(const std::string& module, uint64_t count, uint64_t rows, uint64_t cols);
  // Likewise of a safetensors tensor in F32, F16 or BF16, by its whole name.
  std::vector<Matrix> stacked_tensor(const std::string& tensor, uint64_t count, uint64_t rows, uint64_t cols);
  Vector vector(const std::string& tensor, std::initializer_list<uint64_t> shape);

  // These mark tensors as known but not needed, so that the host does not refuse the checkpoint for them.
  void skip(const std::string& tensor);
  void skip_prefixes(std::initializer_list<std::string_view> prefixes);

 private:
  const tf_tensor* find(const std::string& name) const;
  const tf_tensor& require(const std::string& name) const;
  const std::byte* take(const tf_tensor& tensor, std::string_view dtype, std::span<const uint64_t> shape,
                        Format format);
  void take_nvfp4(const tf_tensor& weight, Matrix& matrix);
  const tf_tensor& fp8_scale(const std::string& module) const;
  void take_block_scales(const tf_tensor& scales, Matrix& matrix);
  void take_tensor_scale(const tf_tensor& scale, Matrix& matrix);
  void tell(const tf_tensor& tensor, const char* format);

  const tf_checkpoint& checkpoint_;
  const tf_plan_report* report_;
  Quantization quantization_;
};

}  // namespace tf::sdk
