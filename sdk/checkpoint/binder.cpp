#include "sdk/checkpoint/binder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "sdk/base/tensors.h"
#include "sdk/error.h"
#include "sdk/formats/blocks.h"

namespace tf::sdk {
namespace {

using Shape = std::span<const uint64_t>;

Shape shape_of(const tf_tensor& tensor) { return {tensor.shape, tensor.rank}; }

std::string shown(Shape shape) {
  std::string text;
  for (const uint64_t extent : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", extent);
  return "[" + text + "]";
}

std::optional<Format> plain_format(const tf_tensor& tensor) {
  for (const Format format : {Format::kBF16, Format::kF32, Format::kF16}) {
    if (std::string_view(tensor.dtype) == format_name(format)) return format;
  }
  return std::nullopt;
}

Format required_plain_format(const tf_tensor& tensor) {
  if (const std::optional<Format> format = plain_format(tensor)) return *format;
  throw Error(TF_UNSUPPORTED, fmt::format("tensor {} is {}, but must be F32, F16 or BF16", tensor.name, tensor.dtype));
}

Format matrix_format(const tf_tensor& weight) {
  if (const std::optional<Format> plain = plain_format(weight)) return *plain;
  const std::string_view dtype = weight.dtype;
  if (dtype == "F8_E4M3") return Format::kFP8;
  if (dtype == "U8" && weight.rank == 2) return Format::kNVFP4;
  if (dtype == "U8" && weight.rank == 3 && weight.shape[2] == kQ8BlockBytes) return Format::kQ8_0;
  if (dtype == "U8" && weight.rank == 3 && weight.shape[2] == kIq2BlockBytes) return Format::kIQ2_XXS;
  throw Error(TF_UNSUPPORTED,
              fmt::format("tensor {} is {} {}, an unknown format; the supported ones are F32, F16, BF16, "
                          "FP8 (E4M3), Q8_0, IQ2_XXS and NVFP4",
                          weight.name, dtype, shown(shape_of(weight))));
}

Format gguf_format(const tf_tensor& weight) {
  const std::string_view dtype = weight.dtype;
  if (dtype == "NVFP4") return Format::kGgufNVFP4;
  std::string known;
  for (const Format format : kAllFormats) {
    if (format == Format::kFP8 || format == Format::kBlockFP8 || format == Format::kGgufNVFP4) continue;
    if (dtype == format_name(format)) return format;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", format_name(format));
  }
  throw Error(TF_UNSUPPORTED,
              fmt::format("tensor {} is {}; the supported GGUF types are {}", weight.name, dtype, known));
}

// ggml's tools drop outer axes of extent 1.
Shape without_outer_ones(Shape shape) {
  while (!shape.empty() && shape.front() == 1) shape = shape.subspan(1);
  return shape;
}

Matrix unbound_matrix(const std::string& module, const tf_tensor& weight, Format format, uint64_t rows, uint64_t cols) {
  if (rows == 0 || cols == 0 || rows > kMaxSize || cols > kMaxSize || cols % block_values(format) != 0) {
    throw Error(TF_BAD_CHECKPOINT,
                fmt::format("tensor {} has shape {}, and cannot be the {} matrix of [{}, {}] that the config asks for",
                            weight.name, shown(shape_of(weight)), format_name(format), rows, cols));
  }
  return {module, format, static_cast<uint32_t>(rows), static_cast<uint32_t>(cols)};
}

// `count` matrices like `one`, which lie one after another. `scales` may be null.
std::vector<Matrix> unstack(const Matrix& one, uint64_t count, const std::byte* data, const std::byte* scales) {
  std::vector<Matrix> matrices(count, one);
  for (uint64_t i = 0; i < count; ++i) {
    if (count > 1) matrices[i].name = fmt::format("{}[{}]", one.name, i);
    matrices[i].data = data + i * one.rows * row_bytes(one.format, one.cols);
    if (scales != nullptr) matrices[i].tensor_scale = scales + i * sizeof(float);
  }
  return matrices;
}

}  // namespace

Binder::Binder(const tf_checkpoint& checkpoint, const Config& config, const tf_plan_report* report)
    : checkpoint_(checkpoint), report_(report), quantization_(checkpoint, config) {}

uint32_t Binder::extent(const std::string& tensor, uint32_t axis) const {
  const Shape shape = shape_of(require(tensor));
  const uint64_t found = axis < shape.size() ? shape[shape.size() - 1 - axis] : 1;
  if (found == 0 || found > kMaxSize) {
    throw Error(TF_BAD_CHECKPOINT, fmt::format("tensor {} has shape {}, but extents must be from 1 to {}", tensor,
                                               shown(shape), kMaxSize));
  }
  return static_cast<uint32_t>(found);
}

Matrix Binder::matrix(const std::string& module, uint64_t rows, uint64_t cols) {
  if (is_gguf(checkpoint_)) return stacked(module, 1, rows, cols).front();
  quantization_.check_algorithm(module);
  const tf_tensor* packed = find(module + ".weight_packed");
  const tf_tensor& weight = packed != nullptr ? *packed : require(module + ".weight");
  Format format = matrix_format(weight);
  if (format == Format::kFP8 && !without_outer_ones(shape_of(fp8_scale(module))).empty()) format = Format::kBlockFP8;
  quantization_.check_format(module, format);
  const uint32_t block = block_values(format);
  Matrix matrix = unbound_matrix(module, weight, format, rows, cols);
  if (format == Format::kNVFP4) {
    take_nvfp4(weight, matrix);
  } else if (block > 1) {
    matrix.data = take(weight, "U8", std::array<uint64_t, 3>{rows, cols / block, row_bytes(format, block)}, format);
  } else {
    matrix.data = take(weight, weight.dtype, std::array{rows, cols}, format);
  }
  if (format == Format::kFP8) take_tensor_scale(fp8_scale(module), matrix);
  if (format == Format::kBlockFP8) take_block_scales(fp8_scale(module), matrix);
  // Activations and the KV cache are never quantized.
  for (const char* scale : {".input_scale", ".input_global_scale", ".k_scale", ".v_scale"}) skip(module + scale);
  return matrix;
}

std::vector<Matrix> Binder::stacked(const std::string& module, uint64_t count, uint64_t rows, uint64_t cols) {
  const tf_tensor& weight = require(module + ".weight");
  const Matrix matrix = unbound_matrix(module, weight, gguf_format(weight), rows, cols);
  const std::byte* data = take(weight, weight.dtype, without_outer_ones(std::array{count, rows, cols}), matrix.format);
  const tf_tensor* scale = find(module + ".scale");
  const std::byte* scales = scale != nullptr ? take(*scale, "F32", std::array{count}, matrix.format) : nullptr;
  skip(module + ".input_scale");
  return unstack(matrix, count, data, scales);
}

std::vector<Matrix> Binder::stacked_tensor(const std::string& tensor, uint64_t count, uint64_t rows, uint64_t cols) {
  const tf_tensor& weight = require(tensor);
  const Matrix matrix = unbound_matrix(tensor, weight, required_plain_format(weight), rows, cols);
  return unstack(matrix, count, take(weight, weight.dtype, std::array{count, rows, cols}, matrix.format), nullptr);
}

void Binder::take_nvfp4(const tf_tensor& weight, Matrix& matrix) {
  using Extents = std::array<uint64_t, 2>;
  matrix.data = take(weight, "U8", Extents{matrix.rows, matrix.cols / 2}, matrix.format);
  matrix.block_scales = take(require(matrix.name + ".weight_scale"), "F8_E4M3",
                             Extents{matrix.rows, matrix.cols / kNvfp4BlockValues}, matrix.format);
  // compressed-tensors keeps the factor that the weights were multiplied by before they were quantized.
  matrix.scale_divides = std::string_view(weight.name).ends_with("_packed");
  take_tensor_scale(require(matrix.name + (matrix.scale_divides ? ".weight_global_scale" : ".weight_scale_2")), matrix);
}

// Under either name the codes are multiplied by it.
const tf_tensor& Binder::fp8_scale(const std::string& module) const {
  const tf_tensor* inverse = find(module + ".weight_scale_inv");
  return inverse != nullptr ? *inverse : require(module + ".weight_scale");
}

void Binder::take_block_scales(const tf_tensor& scales, Matrix& matrix) {
  const auto has_shape = [&](std::initializer_list<uint64_t> shape) {
    return std::ranges::equal(shape_of(scales), shape);
  };
  const uint32_t down = divide_up(matrix.rows, kFp8BlockSize);
  const uint32_t across = divide_up(matrix.cols, kFp8BlockSize);
  if (has_shape({matrix.rows}) || has_shape({matrix.rows, 1})) {
    matrix.scale_blocks = {1, across * kFp8BlockSize};
  } else if (has_shape({down, across})) {
    matrix.scale_blocks = {kFp8BlockSize, kFp8BlockSize};
  } else {
    throw Error(TF_UNSUPPORTED,
                fmt::format("tensor {} has shape {}, but FP8 needs one scale, one for each row ([{}, 1]) or one "
                            "for each block of 128 x 128 ([{}, {}])",
                            scales.name, shown(shape_of(scales)), matrix.rows, down, across));
  }
  matrix.scale_format = required_plain_format(scales);
  matrix.block_scales = take(scales, scales.dtype, shape_of(scales), matrix.format);
}

void Binder::take_tensor_scale(const tf_tensor& scale, Matrix& matrix) {
  matrix.scale_format = required_plain_format(scale);
  matrix.tensor_scale = take(scale, scale.dtype, std::vector<uint64_t>(scale.rank, 1), matrix.format);
}

Vector Binder::vector(const std::string& tensor, std::initializer_list<uint64_t> shape) {
  const tf_tensor& found = require(tensor);
  const Format format = required_plain_format(found);
  const std::byte* data = take(found, found.dtype, shape, format);
  const uint64_t size = found.bytes / row_bytes(format, 1);
  constexpr uint32_t kMaxValues = 1U << 30;  // a position table has tens of millions
  if (size > kMaxValues) {
    throw Error(TF_UNSUPPORTED, fmt::format("tensor {} has more than {} values", tensor, kMaxValues));
  }
  return {format, static_cast<uint32_t>(size), data};
}

void Binder::skip(const std::string& tensor) {
  if (report_ == nullptr) return;
  if (const tf_tensor* found = find(tensor)) tell(*found, nullptr);
}

void Binder::skip_prefixes(std::initializer_list<std::string_view> prefixes) {
  if (report_ == nullptr) return;
  for (uint64_t i = 0; i < checkpoint_.tensor_count; ++i) {
    const tf_tensor& tensor = *checkpoint_.tensor_at(&checkpoint_, i);
    const std::string_view name = tensor.name;
    if (std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); }))
      tell(tensor, nullptr);
  }
}

const tf_tensor* Binder::find(const std::string& name) const {
  return checkpoint_.find_tensor(&checkpoint_, name.c_str());
}

const tf_tensor& Binder::require(const std::string& name) const {
  const tf_tensor* tensor = find(name);
  if (tensor == nullptr) throw Error(TF_BAD_CHECKPOINT, fmt::format("tensor {} is missing", name));
  return *tensor;
}

const std::byte* Binder::take(const tf_tensor& tensor, std::string_view dtype, Shape shape, Format format) {
  if (tensor.dtype != dtype) {
    throw Error(TF_BAD_CHECKPOINT,
                fmt::format("tensor {} is {}, but {} was expected", tensor.name, tensor.dtype, dtype));
  }
  const auto compared = [&](Shape extents) { return is_gguf(checkpoint_) ? without_outer_ones(extents) : extents; };
  if (!std::ranges::equal(compared(shape_of(tensor)), compared(shape))) {
    throw Error(TF_BAD_CHECKPOINT, fmt::format("tensor {} has shape {}, but {} was expected ({})", tensor.name,
                                               shown(shape_of(tensor)), shown(shape), format_name(format)));
  }
  tell(tensor, format_name(format));
  return static_cast<const std::byte*>(tensor.data);
}

void Binder::tell(const tf_tensor& tensor, const char* format) {
  if (report_ != nullptr) report_->tensor(report_, &tensor, format);
}

}  // namespace tf::sdk
