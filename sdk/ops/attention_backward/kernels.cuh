// The backward pass of gated grouped-query attention. The including unit names the kernels:
//
//   #define TF_ATTENTION_BACKWARD_PREFIX my_attn
//   #include "sdk/ops/attention_backward/kernels.cuh"
//
// defines my_attn_prep, my_attn_gate_back, my_attn_q, my_attn_kv, my_attn_prep_back, my_attn_sum_parts and
// my_attn_axpy, and attention_backward::kKernels, which launches them. Every sum has one fixed order.
#pragma once

#ifndef TF_ATTENTION_BACKWARD_PREFIX
#error "define TF_ATTENTION_BACKWARD_PREFIX, which starts the kernels' names, before including this header"
#endif

#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/attention_backward/cuda.h"
#include "sdk/ops/attention_backward/tile.cuh"

// Each goes through a second macro, so that the prefix is expanded before it is pasted or quoted.
#define TF_BACKWARD_PASTE(prefix, step) prefix##_##step
#define TF_BACKWARD_JOIN(prefix, step) TF_BACKWARD_PASTE(prefix, step)
#define TF_BACKWARD_KERNEL(step) TF_BACKWARD_JOIN(TF_ATTENTION_BACKWARD_PREFIX, step)
#define TF_BACKWARD_QUOTE(prefix) #prefix
#define TF_BACKWARD_TEXT(prefix) TF_BACKWARD_QUOTE(prefix)

namespace tf::sdk::attention_backward {
namespace {

constexpr uint32_t kThreads = Tile::kThreads;
constexpr uint32_t kWarps = kThreads / 32;

__device__ inline float widen(uint16_t bf16) { return __uint_as_float(uint32_t{bf16} << 16); }
__device__ inline float sigmoid(float z) { return 1.0F / (1.0F + expf(-z)); }
__device__ inline float warp_sum(float value) { return cuda::warp_reduce(value, cuda::Add{}); }
__device__ inline size_t thread_in_grid() { return size_t{blockIdx.x} * kThreads + threadIdx.x; }

// Where head `slot` of a row starts in qkv: query heads come first, then key heads, then value heads.
__device__ inline size_t qkv_offset(const Geometry& g, uint32_t row, uint32_t slot) {
  return (size_t{row} * (g.heads + 2 * g.kv_heads) + slot) * g.head_dim;
}

// One query or key head of one row ahead of its norm, for a whole warp.
struct RawHead {
  __device__ RawHead(const Geometry& g, const Projected& projected, uint32_t row, uint32_t slot)
      : is_query(slot < g.heads),
        offset(is_query ? (size_t{row} * g.heads + slot) * 2 * g.head_dim
                        : (size_t{row} * g.kv_heads + slot - g.heads) * g.head_dim),
        x((is_query ? projected.q : projected.k) + offset),
        gain(is_query ? projected.q_gain : projected.k_gain) {
    float squares = 0;
    for (uint32_t i = threadIdx.x % 32; i < g.head_dim; i += 32) squares = fmaf(widen(x[i]), widen(x[i]), squares);
    rho = 1.0F / sqrtf(warp_sum(squares) / static_cast<float>(g.head_dim) + g.epsilon);
  }

  bool is_query;
  size_t offset;  // in its projection
  const uint16_t* x;
  const float* gain;
  float rho;
};

// Value i of a head, whose values are read(i), after the row's turn (direction 1) or its inverse (-1).
template <typename Read>
__device__ inline float turned(const Geometry& g, const float* frequencies, uint32_t row, uint32_t i, float direction,
                               Read read) {
  const uint32_t pairs = g.rotary_pairs;
  if (i >= 2 * pairs) return read(i);
  const bool leads = i < pairs;
  float sine;
  float cosine;
  sincosf(__fmul_rn(static_cast<float>(g.first_position + row), frequencies[leads ? i : i - pairs]), &sine, &cosine);
  return fmaf(read(i), cosine, (leads ? -read(i + pairs) : read(i - pairs)) * (direction * sine));
}

// A warp for each head of each row.
__global__ void __launch_bounds__(kThreads) TF_BACKWARD_KERNEL(prep)(Prep op) {
  cuda::wait_for_inputs();
  const Geometry& g = op.geometry;
  const uint32_t row = blockIdx.y;
  const uint32_t slot = thread_in_grid() / 32;
  const uint32_t normed_heads = g.heads + g.kv_heads;
  if (slot >= normed_heads + g.kv_heads) return;
  uint16_t* out = op.qkv + qkv_offset(g, row, slot);
  if (slot >= normed_heads) {
    const uint16_t* v = op.v + (size_t{row} * g.kv_heads + slot - normed_heads) * g.head_dim;
    for (uint32_t i = threadIdx.x % 32; i < g.head_dim; i += 32) out[i] = v[i];
    return;
  }
  const RawHead head(g, op.projected, row, slot);
  const auto normed = [&](uint32_t i) { return widen(cuda::to_bf16(widen(head.x[i]) * head.rho * head.gain[i])); };
  for (uint32_t i = threadIdx.x % 32; i < g.head_dim; i += 32) {
    out[i] = cuda::to_bf16(turned(g, op.projected.frequencies, row, i, 1.0F, normed));
  }
}

// A thread for each value of y.
__global__ void __launch_bounds__(kThreads) TF_BACKWARD_KERNEL(gate_back)(GateBack op) {
  cuda::wait_for_inputs();
  const Geometry& g = op.geometry;
  const uint32_t column = thread_in_grid();
  if (column >= g.heads * g.head_dim) return;
  const size_t at = size_t{blockIdx.y} * g.heads * g.head_dim + column;
  const size_t gate = 2 * at - column % g.head_dim + g.head_dim;
  const float z = widen(op.q_projected[gate]);
  op.d_o[at] = op.dy[at] * sigmoid(z);
  op.d_q_projected[gate] = op.dy[at] * widen(op.y[at]) * sigmoid(-z);  // 1 - sigmoid(z) would cancel
}

// A warp turns one row's scores into p, and its e into ds, in place; the keys from `seen` on are masked.
__device__ inline void softmax_back(float* p, float* ds, uint32_t seen, uint32_t keys) {
  const uint32_t lane = threadIdx.x % 32;
  float peak = -INFINITY;  // may pass over a NaN, which the total keeps
  for (uint32_t j = lane; j < seen; j += 32) peak = fmaxf(peak, p[j]);
  peak = cuda::warp_reduce(peak, cuda::Larger{});
  float total = 0;
  float weighted = 0;
  for (uint32_t j = lane; j < seen; j += 32) {
    const float weight = expf(p[j] - peak);
    p[j] = weight;
    total += weight;
    weighted = fmaf(weight, ds[j], weighted);
  }
  total = warp_sum(total);
  const float mean = warp_sum(weighted) / total;
  for (uint32_t j = lane; j < keys; j += 32) {
    const float share = j < seen ? p[j] / total : 0.0F;
    p[j] = share;
    ds[j] = j < seen ? share * (ds[j] - mean) : 0.0F;
  }
}

// A block for each tile of rows of each head. Until the softmax, p holds the scores and ds holds e.
__global__ void __launch_bounds__(kThreads) TF_BACKWARD_KERNEL(q)(QueryBack op) {
  __shared__ Tile::Staged staged;
  cuda::wait_for_inputs();
  const Geometry& g = op.geometry;
  const uint32_t head = blockIdx.x;
  const uint32_t kv_head = head / (g.heads / g.kv_heads);
  const uint32_t first_row = (gridDim.y - 1 - blockIdx.y) * Tile::kRows;  // the longest rows start first
  const uint32_t end_row = min(first_row + Tile::kRows, g.rows);
  const uint32_t keys = g.prefix + g.rows;
  const uint32_t end_key = g.prefix + end_row;
  const size_t width = size_t{g.heads} * g.head_dim;
  float* p = op.p + size_t{head} * g.rows * keys;
  float* ds = op.ds + size_t{head} * g.rows * keys;

  const auto cached = [&](const uint16_t* prefix, uint32_t first_slot, uint32_t j) {
    return j < g.prefix ? prefix + (size_t{j} * g.kv_heads + kv_head) * g.head_dim
                        : op.qkv + qkv_offset(g, j - g.prefix, first_slot + kv_head);
  };
  const auto key = [&](uint32_t j, uint32_t i) { return widen(cached(op.prefix_keys, g.heads, j)[i]); };
  const auto value = [&](uint32_t j, uint32_t i) {
    return widen(cached(op.prefix_values, g.heads + g.kv_heads, j)[i]);
  };
  const auto query = [&](uint32_t row, uint32_t i) { return widen(op.qkv[qkv_offset(g, row, head) + i]); };
  const auto d_o = [&](uint32_t row, uint32_t i) { return op.d_o[row * width + head * g.head_dim + i]; };
  const auto dot_products = [&](auto of_row, auto of_key, float factor, float* out) {
    for (uint32_t first_key = 0; first_key < end_key; first_key += Tile::kColumns) {
      Tile tile(staged, first_row, end_row, first_key, end_key);
      tile.add<Adjacent::kTerms, Adjacent::kTerms>(0, g.head_dim, of_row, of_key,
                                                   [](uint32_t, uint32_t) { return true; });
      tile.store(out, keys, factor);
    }
  };
  dot_products(query, key, g.scale, p);
  dot_products(d_o, value, 1.0F, ds);
  __syncthreads();

  for (uint32_t row = first_row + threadIdx.x / 32; row < end_row; row += kWarps) {
    softmax_back(p + row * keys, ds + row * keys, g.prefix + row + 1, keys);
  }
  __syncthreads();

  for (uint32_t first = 0; first < g.head_dim; first += Tile::kColumns) {
    Tile tile(staged, first_row, end_row, first, g.head_dim);
    tile.add<Adjacent::kTerms, Adjacent::kOutputs>(
        0, end_key, [&](uint32_t row, uint32_t j) { return ds[row * keys + j]; },
        [&](uint32_t i, uint32_t j) { return key(j, i); },
        [&](uint32_t row, uint32_t j) { return j <= g.prefix + row; });
    tile.store(op.dq + head * g.head_dim, width, g.scale);
  }
}

// A block for each tile of dk or dv. It sums over its group's heads in order, and within a head over the rows.
__global__ void __launch_bounds__(kThreads) TF_BACKWARD_KERNEL(kv)(KeyValueBack op) {
  __shared__ Tile::Staged staged;
  cuda::wait_for_inputs();
  const Geometry& g = op.geometry;
  const uint32_t kv_head = blockIdx.x / 2;
  const bool of_keys = blockIdx.x % 2 == 0;
  const uint32_t first_key = blockIdx.z * Tile::kRows;  // among the rows' own
  const uint32_t group = g.heads / g.kv_heads;
  const uint32_t keys = g.prefix + g.rows;

  Tile tile(staged, first_key, g.rows, blockIdx.y * Tile::kColumns, g.head_dim);
  for (uint32_t head = kv_head * group; head < (kv_head + 1) * group; ++head) {
    const float* weights = (of_keys ? op.ds : op.p) + size_t{head} * g.rows * keys + g.prefix;
    const auto add = [&](auto of_row) {
      tile.add<Adjacent::kOutputs, Adjacent::kOutputs>(
          first_key, g.rows, [&](uint32_t j, uint32_t row) { return weights[row * keys + j]; }, of_row,
          [](uint32_t j, uint32_t row) { return j <= row; });
    };
    if (of_keys) {
      add([&](uint32_t i, uint32_t row) { return widen(op.qkv[qkv_offset(g, row, head) + i]); });
    } else {
      add([&](uint32_t i, uint32_t row) { return op.d_o[(size_t{row} * g.heads + head) * g.head_dim + i]; });
    }
  }
  tile.store((of_keys ? op.dk : op.dv) + kv_head * g.head_dim, g.kv_heads * g.head_dim, of_keys ? g.scale : 1.0F);
}

// A warp for each query or key head of each row.
__global__ void __launch_bounds__(kThreads) TF_BACKWARD_KERNEL(prep_back)(PrepBack op) {
  cuda::wait_for_inputs();
  const Geometry& g = op.geometry;
  const uint32_t row = blockIdx.y;
  const uint32_t slot = thread_in_grid() / 32;
  if (slot >= g.heads + g.kv_heads) return;
  const RawHead head(g, op.projected, row, slot);
  const float* d = head.is_query ? op.dq + head.offset / 2 : op.dk + head.offset;  // dq has no gate slots
  float* dx = (head.is_query ? op.d_q_projected : op.d_k_projected) + head.offset;

  float along_x = 0;
  for (uint32_t i = threadIdx.x % 32; i < g.head_dim; i += 32) {
    // w * g waits in dx for the sum.
    dx[i] = head.gain[i] * turned(g, op.projected.frequencies, row, i, -1.0F, [&](uint32_t at) { return d[at]; });
    along_x = fmaf(dx[i], widen(head.x[i]), along_x);
  }
  const float pull = head.rho * head.rho * (warp_sum(along_x) / static_cast<float>(g.head_dim));
  for (uint32_t i = threadIdx.x % 32; i < g.head_dim; i += 32) dx[i] = head.rho * fmaf(-pull, widen(head.x[i]), dx[i]);
}

// A thread for each value of the total.
__global__ void __launch_bounds__(kThreads) TF_BACKWARD_KERNEL(sum_parts)(SumParts op) {
  cuda::wait_for_inputs();
  const size_t at = thread_in_grid();
  const size_t size = size_t{op.rows} * op.columns;
  if (at >= size) return;
  float sum = op.parts[at];
  for (uint32_t part = 1; part < op.count; ++part) sum += op.parts[part * size + at];
  float& total = op.total[at / op.columns * op.stride + at % op.columns];
  total = (op.accumulate ? total : 0.0F) + sum;
}

__global__ void __launch_bounds__(kThreads) TF_BACKWARD_KERNEL(axpy)(Axpy op) {
  cuda::wait_for_inputs();
  const size_t at = thread_in_grid();
  if (at < op.count) op.y[at] += op.x[at];
}

inline uint32_t blocks_for(size_t threads) { return static_cast<uint32_t>((threads + kThreads - 1) / kThreads); }

inline void run(const cuda::Queue& queue, const Prep& op) {
  const Geometry& g = op.geometry;
  validate(g);
  const dim3 grid(divide_up(g.heads + 2 * g.kv_heads, kWarps), g.rows);
  cuda::launch<TF_BACKWARD_KERNEL(prep), kThreads>(queue, grid, op);
}

inline void run(const cuda::Queue& queue, const GateBack& op) {
  const Geometry& g = op.geometry;
  validate(g);
  cuda::launch<TF_BACKWARD_KERNEL(gate_back), kThreads>(queue, dim3(blocks_for(g.heads * g.head_dim), g.rows), op);
}

inline void run(const cuda::Queue& queue, const QueryBack& op) {
  const Geometry& g = op.geometry;
  validate(g);
  cuda::launch<TF_BACKWARD_KERNEL(q), kThreads>(queue, dim3(g.heads, divide_up(g.rows, Tile::kRows)), op);
}

inline void run(const cuda::Queue& queue, const KeyValueBack& op) {
  const Geometry& g = op.geometry;
  validate(g);
  const dim3 grid(2 * g.kv_heads, divide_up(g.head_dim, Tile::kColumns), divide_up(g.rows, Tile::kRows));
  cuda::launch<TF_BACKWARD_KERNEL(kv), kThreads>(queue, grid, op);
}

inline void run(const cuda::Queue& queue, const PrepBack& op) {
  const Geometry& g = op.geometry;
  validate(g);
  const dim3 grid(divide_up(g.heads + g.kv_heads, kWarps), g.rows);
  cuda::launch<TF_BACKWARD_KERNEL(prep_back), kThreads>(queue, grid, op);
}

inline void run(const cuda::Queue& queue, const SumParts& op) {
  if (op.count == 0) throw Error(TF_BAD_ARGUMENT, "sum_parts needs at least one part");
  if (op.stride < op.columns) throw Error(TF_BAD_ARGUMENT, "sum_parts needs a stride of at least its columns");
  const size_t size = size_t{op.rows} * op.columns;
  if (size > 0) cuda::launch<TF_BACKWARD_KERNEL(sum_parts), kThreads>(queue, blocks_for(size), op);
}

inline void run(const cuda::Queue& queue, const Axpy& op) {
  if (op.count > 0) cuda::launch<TF_BACKWARD_KERNEL(axpy), kThreads>(queue, blocks_for(op.count), op);
}

constexpr Kernels kKernels = {TF_BACKWARD_TEXT(TF_ATTENTION_BACKWARD_PREFIX), run, run, run, run, run, run, run};

}  // namespace
}  // namespace tf::sdk::attention_backward

#undef TF_BACKWARD_PASTE
#undef TF_BACKWARD_JOIN
#undef TF_BACKWARD_KERNEL
#undef TF_BACKWARD_QUOTE
#undef TF_BACKWARD_TEXT
