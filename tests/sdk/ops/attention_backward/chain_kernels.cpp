#include <memory>

#include "sdk/formats/floats.h"
#include "tests/sdk/ops/attention_backward/chain.h"
#include "tests/sdk/ops/attention_backward/image.h"

namespace tf::testing {
namespace {

using sdk::cuda::check;
using sdk::formula::Values;

// Device buffers that are freed together.
class Arena {
 public:
  // All bits set, so that a value never written is a NaN.
  template <typename T>
  T* blank(size_t count) {
    if (count == 0) return nullptr;
    void* data = nullptr;
    check(cudaMalloc(&data, count * sizeof(T)), "allocating");
    buffers_.emplace_back(data, cudaFree);
    check(cudaMemset(data, 0xFF, count * sizeof(T)), "filling a buffer");
    return static_cast<T*>(data);
  }

  float* f32(const Values& values) { return upload(std::vector<float>(values.begin(), values.end())); }

  uint16_t* bf16(const Values& values) {
    std::vector<uint16_t> bits;
    for (const double value : values) bits.push_back(sdk::float_to_bf16(static_cast<float>(value)));
    return upload(bits);
  }

 private:
  template <typename T>
  T* upload(const std::vector<T>& values) {
    T* data = blank<T>(values.size());
    if (data != nullptr)
      check(cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyDefault), "uploading");
    return data;
  }

  std::vector<std::shared_ptr<void>> buffers_;
};

Values download(const float* data, size_t count) {
  std::vector<float> values(count);
  check(cudaMemcpy(values.data(), data, count * sizeof(float), cudaMemcpyDefault), "downloading");
  return sdk::formula::widen(values);
}

}  // namespace

Gradients chain_kernels(const Layer& layer) {
  const sdk::attention_backward::Kernels& kernels = image_kernels();
  const sdk::cuda::Queue queue;
  const auto& g = layer.geometry;
  const uint32_t width = g.heads * g.head_dim;
  const size_t scores = size_t{g.heads} * g.rows * (g.prefix + g.rows);

  Arena arena;
  const sdk::attention_backward::Projected projected{arena.bf16(layer.q), arena.bf16(layer.k), arena.f32(layer.q_gain),
                                                     arena.f32(layer.k_gain), arena.f32(layer.frequencies)};
  auto* qkv = arena.blank<uint16_t>(layer.y.size() + 2 * layer.k.size());
  auto* dy = arena.blank<float>(layer.y.size());
  auto* d_o = arena.blank<float>(layer.y.size());
  auto* p = arena.blank<float>(scores);
  auto* ds = arena.blank<float>(scores);
  auto* dq = arena.blank<float>(layer.y.size());
  auto* dk = arena.blank<float>(layer.k.size());
  auto* dv = arena.blank<float>(layer.v.size());
  auto* d_q_projected = arena.blank<float>(layer.q.size());
  auto* d_k_projected = arena.blank<float>(layer.k.size());

  kernels.sum_parts(queue, {arena.f32(layer.dy_parts), dy, Layer::kParts, g.rows, width, width, false});
  kernels.axpy(queue, {arena.f32(layer.dy_nudge), dy, layer.y.size()});
  kernels.prep(queue, {g, projected, arena.bf16(layer.v), qkv});
  kernels.gate_back(queue, {g, projected.q, arena.bf16(layer.y), dy, d_o, d_q_projected});
  kernels.q(queue, {g, qkv, arena.bf16(layer.prefix_keys), arena.bf16(layer.prefix_values), d_o, p, ds, dq});
  kernels.kv(queue, {g, qkv, d_o, p, ds, dk, dv});
  kernels.prep_back(queue, {g, projected, dq, dk, d_q_projected, d_k_projected});
  return {download(d_q_projected, layer.q.size()), download(d_k_projected, layer.k.size()),
          download(dv, layer.v.size())};
}

}  // namespace tf::testing
