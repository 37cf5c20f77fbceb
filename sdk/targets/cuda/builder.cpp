#include "sdk/targets/cuda/builder.h"

#include <algorithm>
#include <utility>

#include "sdk/error.h"
#include "sdk/ops/linear/hopper_formats.h"
#include "sdk/ops/rms_norm/cuda.h"

namespace tf::sdk::cuda {

void need_kernel(bool exists, const std::string& what, uint32_t value, const std::string& served) {
  if (exists) return;
  throw Error(TF_UNSUPPORTED, "no CUDA kernel for " + what + " " + std::to_string(value) + ": there is one for " +
                                  served + ", and the cpu target takes any");
}

void need_at_most(const std::string& what, uint32_t value, uint32_t most) {
  need_kernel(value <= most, what, value, "up to " + std::to_string(most));
}

Linear storing(const PackedMatrix& weights, const Operand& input, const Rows& sums) {
  Linear linear;
  linear.weights = weights;
  linear.input = input;
  linear.sums = sums;
  return linear;
}

Linear adding(const PackedMatrix& weights, const Operand& input, const Rows& sums) {
  Linear linear = storing(weights, input, sums);
  linear.epilogue = Epilogue::kAdd;
  return linear;
}

Linear feeding(const PackedMatrix& weights, const Operand& input, Epilogue epilogue, const Operand& operand) {
  Linear linear = storing(weights, input, {});
  linear.epilogue = epilogue;
  linear.operand = operand;
  return linear;
}

Rows rows_in(Arena& arena, uint32_t width, size_t count) { return {arena.take<float>(count * padded(width)), width}; }

Rows Builder::rows(uint32_t width, size_t per_row) { return rows_in(memory.workspace, width, max_rows * per_row); }

Operand Builder::operand(uint32_t width, size_t per_row) {
  return {memory.workspace.take<uint16_t>(max_rows * per_row * Operand{nullptr, width}.stride()), width};
}

KvCache Builder::kv_cache(const Attention& attention, uint32_t lag) {
  KvCache cache{nullptr, program.page_table, program.pages_per_lane, attention.kv_heads, attention.head_dim};
  cache.data = memory.kv_pool.take<uint16_t>(memory.pages * cache.page_values());
  program.state.emplace_back([cache, lag](const Prefix& prefix, Regions& regions) {
    const uint32_t tokens = prefix.position - lag;
    for (uint32_t first = 0; first < tokens; first += kPageTokens) {
      uint16_t* page = cache.data + prefix.pages[first / kPageTokens] * cache.page_values();
      const size_t filled = std::min(tokens - first, kPageTokens);
      for (size_t part = 0; part < size_t{2} * cache.kv_heads; ++part) {
        regions.add(page + part * kPageTokens * cache.head_dim, filled * cache.head_dim);
      }
    }
  });
  return cache;
}

const float* Builder::floats(uint32_t size, std::function<std::vector<float>()> values) {
  auto* destination = weights->take<float>(padded(size));
  program.floats.push_back({std::move(values), destination, padded(size)});
  return destination;
}

const float* Builder::floats(const Vector& vector) {
  return vector.size > 0 ? floats(vector.size, [&vector] { return vector.values(); }) : nullptr;
}

const float* Builder::frequencies(const Attention& attention) {
  if (attention.rope_frequencies.empty()) return nullptr;
  return floats(attention.head_dim / 2, [&attention] { return attention.rope_frequencies; });
}

PackedMatrix Builder::pack(const std::vector<const Matrix*>& stack) {
  const Matrix& first = *stack.front();
  PackedMatrix packed{nullptr, nullptr, packed_format(first.format), first.rows, first.cols};
  for (const Matrix* matrix : stack) {
    auto* destination = weights->take<std::byte>(packed.matrix_bytes());
    if (matrix == &first) packed.data = destination;
    program.matrices.push_back({matrix, destination});
  }
  packed.scales = floats(stack.size(), [stack] {
    std::vector<float> scales(stack.size());
    std::ranges::transform(stack, scales.begin(), &Matrix::scale);
    return scales;
  });
  return packed;
}

Launch& Builder::multiply(const std::string& name, const Linear& linear) {
  const std::string format = format_name(linear.weights.format);
  const std::string wide =
      has_hopper_product(linear.weights.format) ? "tiled_product, or hopper_product on sm_90" : "tiled_product";
  chosen("prompt linear " + format, wide);
  chosen("decode linear " + format, "sliced_product");
  Linear product = linear;
  if (const size_t count = slice_sum_count(linear); count > 0) product.slice_sums = memory.workspace.take<float>(count);
  return add(name, product);
}

Rows Builder::project(const std::string& name, const Matrix& matrix, const Operand& input, Company company) {
  const Rows output = rows(matrix.rows);
  Linear linear = storing(pack(matrix), input, output);
  linear.company = company;
  multiply(name, linear);
  return output;
}

Launch& Builder::add_to_residual(const std::string& name, const Matrix& matrix, const Operand& input) {
  return multiply(name, adding(pack(matrix), input, residual));
}

Operand Builder::normed(const Vector& gain) {
  const Operand output = operand(residual.width);
  add("norm", RmsNorm{residual, floats(gain), norm_epsilon, output});
  chosen("norm", "rms_norm_rows");
  return output;
}

void Builder::trace(const std::string& name, const Rows& values) {
  block.launches.back().stages.push_back(
      {stage_prefix + name, "F32", values.data, values.width, values.stride(), view});
}

void Builder::trace(const std::string& name, const char* dtype, const void* values, uint32_t width) {
  block.launches.back().stages.push_back({stage_prefix + name, dtype, values, width, width, view});
}

LoweredBlock Builder::finish() { return std::exchange(block, {}); }

}  // namespace tf::sdk::cuda
