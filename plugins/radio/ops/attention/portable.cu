// Flash attention on mma.sync. A warp has 32 queries, so each fragment of keys or values that it loads is used twice.
#include "plugins/radio/ops/attention/softmax.cuh"

namespace tf::radio::cuda {
namespace {

constexpr uint32_t kThreads = 128;
constexpr uint32_t kHalves = 2;
constexpr uint32_t kQueries = kThreads / 32 * kHalves * 16;
constexpr uint32_t kKeys = 64;

template <int kDim>
struct Tile {
  static constexpr uint32_t kSegments = kDim / 8;
  // An odd row length puts eight rows of one column in different banks.
  uint4 keys[kKeys][kSegments + 1];
  uint4 values[kKeys][kSegments + 1];

  __device__ void fetch(const Attend& op, uint32_t head, uint32_t first_key) {
    const uint32_t width = op.heads * op.head_width;
    const uint16_t* origin = op.qkv + size_t{first_key} * 3 * width + width + head * op.head_width;
#pragma unroll
    for (uint32_t round = 0; round < kKeys * kSegments / kThreads; ++round) {
      const uint32_t row = (round * kThreads + threadIdx.x) / kSegments;
      const uint32_t segment = (round * kThreads + threadIdx.x) % kSegments;
      const bool present = first_key + row < op.keys && 8 * segment < op.head_width;
      const uint16_t* key = origin + (present ? row * 3 * width + 8 * segment : 0);
      copy_async(&keys[row][segment], key, present);
      copy_async(&values[row][segment], key + width, present);
    }
    commit_copies();
  }
};

// The warp's queries from `first_row` on, as a product's left side.
template <int kSteps>
__device__ inline void load_queries(uint32_t (&query)[kSteps][4], const Attend& op, uint32_t head, uint32_t first_row) {
#pragma unroll
  for (int i = 0; i < 4 * kSteps; ++i) {
    const uint32_t row = first_row + threadIdx.x % 32 / 4 + i % 2 * 8;
    const uint32_t column = i / 2 * 8 + threadIdx.x % 4 * 2;
    const uint16_t* pair = op.qkv + (size_t{row} * 3 * op.heads + head) * op.head_width + column;
    query[i / 4][i % 4] = row < op.queries && column < op.head_width ? *reinterpret_cast<const uint32_t*>(pair) : 0;
  }
}

// Sixteen more terms for sixteen columns, from column 16 * `pair` on.
template <int kCount>
__device__ inline void multiply(float (&sums)[kCount], int pair, const uint32_t (&a)[4], const uint4& b) {
  mma(fragment(sums, 2 * pair), a[0], a[1], a[2], a[3], b.x, b.y);
  mma(fragment(sums, 2 * pair + 1), a[0], a[1], a[2], a[3], b.z, b.w);
}

template <int kDim>
__global__ void __launch_bounds__(kThreads, 2) attend_patches(Attend op, float scale) {
  extern __shared__ uint4 shared[];
  auto* tiles = reinterpret_cast<Tile<kDim>*>(shared);
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t head = blockIdx.y;
  const uint32_t first_row = blockIdx.x * kQueries + threadIdx.x / 32 * kHalves * 16;
  release_next_kernel();
  wait_for_inputs();

  tiles[0].fetch(op, head, 0);
  uint32_t query[kHalves][kDim / 16][4];
  float sums[kHalves][kDim / 2] = {};
  OnlineSoftmax softmax[kHalves];
#pragma unroll
  for (int half = 0; half < kHalves; ++half) load_queries(query[half], op, head, first_row + 16 * half);

  for (uint32_t first_key = 0; first_key < op.keys; first_key += kKeys) {
    wait_for_copies<0>();
    __syncthreads();
    const Tile<kDim>& tile = tiles[first_key / kKeys % 2];
    if (first_key + kKeys < op.keys) tiles[(first_key / kKeys + 1) % 2].fetch(op, head, first_key + kKeys);

    float scores[kHalves][kKeys / 2] = {};
#pragma unroll
    for (int i = 0; i < kDim / 16; ++i) {
#pragma unroll
      for (int j = 0; j < kKeys / 16; ++j) {
        const uint4 keys = load_fragments(&tile.keys[16 * j + lane / 16 * 8 + lane % 8][2 * i + lane / 8 % 2]);
#pragma unroll
        for (int half = 0; half < kHalves; ++half) multiply(scores[half], j, query[half][i], keys);
      }
    }
    if (first_key + kKeys > op.keys) {
#pragma unroll
      for (int half = 0; half < kHalves; ++half) hide_keys_from(scores[half], op.keys - first_key);
    }

    uint32_t weights[kHalves][kKeys / 16][4];
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      softmax[half].weigh(scores[half], scale);
      softmax[half].rescale(sums[half]);
      pack_weights(weights[half], scores[half]);
    }
#pragma unroll
    for (int j = 0; j < kKeys / 16; ++j) {
#pragma unroll
      for (int i = 0; i < kDim / 16; ++i) {
        const uint4 values = load_fragments_transposed(&tile.values[16 * j + lane % 16][2 * i + lane / 16]);
#pragma unroll
        for (int half = 0; half < kHalves; ++half) multiply(sums[half], i, weights[half][j], values);
      }
    }
  }
#pragma unroll
  for (int half = 0; half < kHalves; ++half) store(softmax[half], sums[half], op, head, first_row + 16 * half);
}

template <int kDim>
void launch_for(const Queue& queue, const Attend& op) {
  launch<attend_patches<kDim>, kThreads, 2 * sizeof(Tile<kDim>)>(queue, dim3(divide_up(op.queries, kQueries), op.heads),
                                                                 op, score_scale(op));
}

}  // namespace

void run_portable(const Queue& queue, const Attend& op) {
  op.head_width <= 64 ? launch_for<64>(queue, op) : launch_for<80>(queue, op);
}

}  // namespace tf::radio::cuda
