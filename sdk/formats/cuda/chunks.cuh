// Each weight format as a policy of the GEMM kernels:
//
//   codes_at         where a chunk's kLoads runs of 512 bytes start, of which each thread owns 16
//   word_at          where each of a thread's kWords further words is: scales and the like
//   pack_row         writes one of a Share's rows from the checkpoint's layout
//   Row(share, r, t) row r of a Share, ready to unpack; `t` is the format's Table in shared memory
//   Row::run(i)      columns 8i to 8i + 7 as bf16, each rounded at most once
//   kUnit            what sums must be multiplied by
//   kEveryTile       whether it is worth compiling every tile shape for
#pragma once

#include "sdk/cuda/kernel.cuh"
#include "sdk/formats/packed.h"

namespace tf::sdk::cuda {

__device__ inline uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

__device__ inline float half_of(uint32_t pair, int index) {
  return __half2float(__ushort_as_half(static_cast<uint16_t>(pair >> (16 * index))));
}

__device__ inline uint32_t multiply_bf16(uint32_t a, uint32_t b) {
  const __nv_bfloat162 product =
      __hmul2(reinterpret_cast<const __nv_bfloat162&>(a), reinterpret_cast<const __nv_bfloat162&>(b));
  return reinterpret_cast<const uint32_t&>(product);
}

// Stored blocks are only 2-byte aligned.
__device__ inline uint32_t stored8(const std::byte* address) { return static_cast<uint32_t>(*address); }
__device__ inline uint32_t stored16(const std::byte* address) { return *reinterpret_cast<const uint16_t*>(address); }
__device__ inline uint32_t stored32(const std::byte* address) {
  return stored16(address) | stored16(address + 2) << 16;
}

// Which 32 values pack_row is to move, and where to.
struct PackPlace {
  uint32_t row;
  uint32_t column;
  std::byte* tile;
  uint32_t chunk;
  uint32_t lane;
};

struct NoTable {
  __device__ void fill() {}
};

// What one thread holds of one chunk: 32 columns of two rows.
template <int kLoads, int kWords>
struct ChunkShare {
  uint4 codes[kLoads > 0 ? kLoads : 1];
  uint32_t words[kWords > 0 ? kWords : 1];
};

// Codes, of which the first half is a thread's first row's; words of each thread's own; then words that the four
// threads of a pair of rows have in common.
template <Format kFormat, int kCodeLoads, int kOwnWords, int kCommonWords = 0>
struct PlainChunks {
  static constexpr int kLoads = kCodeLoads;
  static constexpr int kWords = kOwnWords + kCommonWords;
  static constexpr uint32_t kBytes = chunk_bytes(kFormat);
  static_assert(kBytes == kLoads * 512 + kOwnWords * 128 + kCommonWords * 32);
  static constexpr float kUnit = 1;
  static constexpr bool kEveryTile = true;
  using Table = NoTable;
  using Share = ChunkShare<kLoads, kWords>;

  __device__ static uint32_t codes_at(uint32_t chunk) { return chunk * kBytes; }
  __device__ static uint32_t word_at(uint32_t chunk, uint32_t lane, int index) {
    const uint32_t own = index * 128 + lane * 4;
    const uint32_t common = kOwnWords * 128 + (index - kOwnWords) * 32 + lane / 4 * 4;
    return chunk * kBytes + kLoads * 512 + (index < kOwnWords ? own : common);
  }

  __device__ static uint32_t& code_word(const PackPlace& at, uint32_t index) {
    const uint32_t load = at.row % 2 * (kLoads / 2) + index / 4;
    return reinterpret_cast<uint32_t*>(at.tile + codes_at(at.chunk) + load * 512 + at.lane * 16)[index % 4];
  }
  __device__ static uint32_t& whole_word(const PackPlace& at, int index) {
    return *reinterpret_cast<uint32_t*>(at.tile + word_at(at.chunk, at.lane, index));
  }
  // The row's half of a word.
  __device__ static uint16_t& half_word(const PackPlace& at, int index = 0) {
    return reinterpret_cast<uint16_t*>(&whole_word(at, index))[at.row % 2];
  }
};

// Where a thread's Share of one chunk lies. Stepping it costs a loop fewer instructions than working the places out.
template <typename Weights>
struct ShareCursor {
  const std::byte* codes;
  const std::byte* words[Weights::kWords > 0 ? Weights::kWords : 1];

  ShareCursor() = default;
  __device__ ShareCursor(const std::byte* tile, uint32_t chunk, uint32_t lane)
      : codes(tile + Weights::codes_at(chunk) + lane * 16) {
#pragma unroll
    for (int i = 0; i < Weights::kWords; ++i) words[i] = tile + Weights::word_at(chunk, lane, i);
  }

  // From `chunk` to the next. The layout repeats every two.
  __device__ void step(uint32_t chunk) {
    const bool odd = chunk % 2 != 0;
    codes += odd ? Weights::codes_at(2) - Weights::codes_at(1) : Weights::codes_at(1);
#pragma unroll
    for (int i = 0; i < Weights::kWords; ++i) {
      const auto at = [&](uint32_t index) { return Weights::word_at(index, 0, i); };
      words[i] += odd ? at(2) - at(1) : at(1) - at(0);
    }
  }

  __device__ typename Weights::Share load() const {
    typename Weights::Share share;
#pragma unroll
    for (int i = 0; i < Weights::kLoads; ++i) share.codes[i] = load_weights16(codes + i * 512);
#pragma unroll
    for (int i = 0; i < Weights::kWords; ++i) share.words[i] = load_weights4(words[i]);
    return share;
  }

  // Calls the Share an even number of chunks on to L2.
  template <uint32_t kChunks>
  __device__ void prefetch() const {
    constexpr uint32_t kBytes = kChunks * Weights::kBytes;
#pragma unroll
    for (int i = 0; i < Weights::kLoads; ++i) prefetch_l2(codes + kBytes + i * 512);
#pragma unroll
    for (int i = 0; i < Weights::kWords; ++i) prefetch_l2(words[i] + kBytes);
  }
};

template <typename Weights>
__device__ inline typename Weights::Share load_share(const std::byte* tile, uint32_t chunk, uint32_t lane) {
  return ShareCursor<Weights>(tile, chunk, lane).load();
}

// A warp's Shares of one chunk on their way through shared memory. Each thread reads only what it copied.
template <typename Weights>
struct StagedChunk {
  uint4 codes[Weights::kLoads * 32 + Weights::kWords * 8];  // the words follow

  __device__ static constexpr int word_index(int word, uint32_t lane) {
    return (Weights::kLoads * 4 + word) * 32 + lane;
  }

  __device__ void fetch(const ShareCursor<Weights>& from, uint32_t lane) {
#pragma unroll
    for (int i = 0; i < Weights::kLoads; ++i) copy_async(&codes[32 * i + lane], from.codes + i * 512);
#pragma unroll
    for (int i = 0; i < Weights::kWords; ++i) copy_word_async(&codes[0].x + word_index(i, lane), from.words[i]);
  }

  __device__ typename Weights::Share share(uint32_t lane) const {
    typename Weights::Share own;
#pragma unroll
    for (int i = 0; i < Weights::kLoads; ++i) own.codes[i] = codes[32 * i + lane];
#pragma unroll
    for (int i = 0; i < Weights::kWords; ++i) own.words[i] = (&codes[0].x)[word_index(i, lane)];
    return own;
  }
};

}  // namespace tf::sdk::cuda
