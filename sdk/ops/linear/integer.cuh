// IQ2_XXS weights times 16-bit activations, on the integer tensor cores. That takes half the instructions of unpacking
// weights to bf16, and does not round them.
//
// A block of 256 activations becomes integers times a power of two, and each integer a high and a low signed byte.
// Those are neighbouring columns of an mma, which so serves four rows. One mma sums a group of 32 weights, whose odd
// factor is applied to the result. A block's sum is exact until it becomes a float.
#pragma once

#include "sdk/formats/cuda/iq2.cuh"

namespace tf::sdk::cuda::integers {

inline constexpr uint32_t kBlockColumns = 2 * kChunk;
inline constexpr uint32_t kBlockBytes = 2 * Iq2Weights::kBytes;  // of a tile
inline constexpr float kUnit = 0.125F;                           // what sums must be multiplied by

// One row's activations for one block. Value 6 - 2n + e of a run is byte n of its word e, as the weights' signs lie.
struct alignas(16) Planes {
  uint2 runs[4][2][4][2];  // [group / 2, high or low, run, group % 2]
};

// Where a lane's pair `i` lies in a block of an Operand, in words. The lane has columns 8 lane to 8 lane + 7.
__device__ inline uint32_t pair_place(int i) { return Operand::place(threadIdx.x % 32 * 8 + 2 * i) / 2; }

// By a warp, whose lanes give their pairs of bf16. Values within 2^7 of the block's largest stay exact.
__device__ inline void quantize(uint4 pairs, Planes& planes, float& unit) {
  uint32_t values[8];
  uint32_t largest = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    values[i] = i % 2 == 0 ? word(pairs, i / 2) << 16 : word(pairs, i / 2) & 0xFFFF0000U;
    largest = max(largest, values[i] & 0x7FFFFFFFU);
  }
  largest = __reduce_max_sync(kWholeWarp, largest);
  // The largest value of a binade counts as the next one's, since its high byte would round up to 128.
  const uint32_t exponent = max((largest + 0x10000U) >> 23, 15U);
  const float inverse = __uint_as_float((268 - exponent) << 23);
#pragma unroll
  for (uint32_t& value : values) value = __float_as_uint(fmaf(__uint_as_float(value), inverse, 0x1.8p23F + 128));

  uint32_t high[2];
  uint32_t low[2];
#pragma unroll
  for (int e = 0; e < 2; ++e) {
    const uint32_t first = permute_bytes(values[6 + e], values[4 + e], 0x5140);
    const uint32_t second = permute_bytes(values[2 + e], values[e], 0x5140);
    low[e] = permute_bytes(first, second, 0x5410) ^ 0x80808080U;
    high[e] = permute_bytes(first, second, 0x7632);
  }
  const uint32_t lane = threadIdx.x % 32;
  planes.runs[lane / 8][0][lane % 4][lane / 4 % 2] = {high[0], high[1]};
  planes.runs[lane / 8][1][lane % 4][lane / 4 % 2] = {low[0], low[1]};
  if (lane == 0) unit = largest >= 0x7F800000U ? NAN : __uint_as_float((exponent - 14) << 23);
}

// A weight is the byte that a nibble picks from eight: its sign is any one of the three low bits, which spares shifting
// the signs, and the other two tell its magnitude. Any two bits of these codes tell the three apart.
TF_HOST_DEVICE constexpr uint32_t code_of(uint32_t magnitude) {
  return magnitude == 0 ? 0b100 : magnitude == 1 ? 0b111 : 0b001;
}

TF_HOST_DEVICE constexpr uint64_t weight_bytes(uint32_t sign_bit) {
  constexpr uint8_t kMagnitudes[] = {8, 25, 43};
  uint64_t bytes = 0;
  for (uint32_t i = 0; i < 3; ++i) {
    bytes |= uint64_t{kMagnitudes[i]} << 8 * (code_of(i) & ~(1U << sign_bit));
    bytes |= uint64_t{uint8_t(-kMagnitudes[i])} << 8 * (code_of(i) | 1U << sign_bit);
  }
  return bytes;
}

// The grid's rows as eight codes, in the order of Planes' bytes.
struct GridNibbles {
  uint32_t of_row[256];
};

constexpr GridNibbles make_grid_nibbles() {
  GridNibbles nibbles{};
  for (size_t row = 0; row < 256; ++row) {
    for (uint32_t i = 0; i < 8; ++i) {
      nibbles.of_row[row] |= code_of(kIq2Grid[row] >> (2 * i) & 3U) << (i % 2 * 16 + 12 - i / 2 * 4);
    }
  }
  return nibbles;
}

static __device__ const GridNibbles kGridNibbles = make_grid_nibbles();

// With kCopies of each row. With fewer than 32, a warp's look-ups meet in the banks and take up to four turns.
template <uint32_t kCopies>
struct Table {
  static constexpr uint32_t kRowBytes = 4 * kCopies;
  uint4 nibbles[256][kCopies / 4];

  // By the first 256 threads. A barrier must follow.
  __device__ void fill(uint32_t row = kGridNibbles.of_row[threadIdx.x]) {
#pragma unroll
    for (uint32_t i = 0; i < kCopies / 4; ++i)
      nibbles[threadIdx.x][(threadIdx.x + i) % (kCopies / 4)] = make_uint4(row, row, row, row);
  }
  __device__ uint32_t own_copy() const {
    uint32_t address = shared_address(nibbles) + threadIdx.x % kCopies * 4;
    asm volatile("" : "+r"(address)::"memory");  // so that no look-up moves above that barrier
    return address;
  }
};

// What a thread holds of a tile's block: two of Iq2Weights' Shares.
struct BlockShare {
  uint4 codes[2];
  uint32_t scales;
};

// A block's sums for a thread's two rows of weights, which count as `sum` times `scale`.
struct alignas(16) Terms {
  float sums[2];
  float scales[2];

  __device__ void add_to(float2& total) const {
    total = {fmaf(sums[0], scales[0], total.x), fmaf(sums[1], scales[1], total.y)};
  }
};

// Where a lane's activations are, for an mma's four rows: it gives part of row lane / 8, and gets the sums of lane % 4.
struct Inputs {
  const uint4* planes;
  const float* unit;

  __device__ static const uint4* part_of(const Planes& planes) {
    return reinterpret_cast<const uint4*>(&planes) + threadIdx.x % 8;
  }
};

__device__ inline int4 mma(const uint32_t (&a)[4], uint2 b, int4 sums = {}) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(sums.x), "+r"(sums.y), "+r"(sums.z), "+r"(sums.w)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b.x), "r"(b.y));
  return sums;
}

// The four sign words' hidden scales (see Iq2Weights), in the high nibbles of a word's bytes.
__device__ inline uint32_t steps_of(const BlockShare& share) {
  const auto halves = [](const uint4& codes) {
    return permute_bytes(codes.y, codes.w, 0x5410) ^ permute_bytes(codes.y, codes.w, 0x7632);
  };
  const uint32_t first = halves(share.codes[0]);
  const uint32_t second = halves(share.codes[1]);
  const uint32_t bytes = permute_bytes(first, second, 0x6420) ^ permute_bytes(first, second, 0x7531);
  return (bytes ^ bytes << 4) & 0xF0F0F0F0U;
}

// Turns a BlockShare into the weights of one mma after another.
template <typename Table>
class Unpacker {
 public:
  __device__ explicit Unpacker(const Table& table) : table_(table.own_copy()) {
#pragma unroll
    for (uint32_t bit = 0; bit < 3; ++bit) {
      // A byte that is never picked keeps these in registers: a constant would be copied to one for every use.
      low_bytes_[bit] = static_cast<uint32_t>(weight_bytes(bit)) | threadIdx.x % 32 << 16;
    }
  }

  __device__ void unpack(const BlockShare& share, uint32_t steps, int chunk, int group, uint32_t (&weights)[4]) const {
    const int bit = group == 0 ? 2 : 3 - group;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const uint32_t step = steps << (24 - 16 * chunk - 8 * row) & 0xF0000000U;
      const uint32_t signs = (word(share.codes[chunk], 2 * row + 1) ^ step) >> (group == 0 ? 1 : 0);
      uint32_t nibbles;
      asm("ld.shared.u32 %0, [%1];"
          : "=r"(nibbles)
          : "r"(__dp4a(word(share.codes[chunk], 2 * row), Table::kRowBytes << 8 * group, table_)));
      asm("lop3.b32 %0, %0, %1, %2, 0xD8;"
          : "+r"(nibbles)
          : "r"(signs), "r"(0x11111111U << bit));  // mask ? signs : code
      const auto high_bytes = static_cast<uint32_t>(weight_bytes(bit) >> 32);
      weights[row] = permute_bytes(low_bytes_[bit], high_bytes, nibbles);
      weights[2 + row] = permute_bytes(low_bytes_[bit], high_bytes, __dp2a_lo(nibbles, 0x100U, 0U));
    }
  }

 private:
  uint32_t table_;
  uint32_t low_bytes_[3];
};

// The odd factors of this thread's group of each chunk: a byte for each chunk and row.
__device__ inline uint32_t odds_of(uint32_t steps) { return (steps >> 3) + 0x01010101U; }

__device__ inline void add_group(int4& whole, int4 sums, uint32_t odds, int chunk) {
  const int even = permute_bytes(odds, 0, 0x4440 + 2 * chunk);
  const int odd = permute_bytes(odds, 0, 0x4441 + 2 * chunk);
  whole = {whole.x + even * sums.x, whole.y + even * sums.y, whole.z + odd * sums.z, whole.w + odd * sums.w};
}

__device__ inline float block_sum(int high, int low, float unit) {
  return __fmul_rn(fmaf(static_cast<float>(high), 256, static_cast<float>(low)), unit);
}

// One block of one tile, times kQuads times four rows.
template <typename Table, int kQuads>
__device__ inline void multiply_block(const BlockShare& share, const Unpacker<Table>& unpacker,
                                      const Inputs (&inputs)[kQuads], Terms (&terms)[kQuads]) {
  const uint32_t steps = steps_of(share);
  uint32_t odds[4];
#pragma unroll
  for (int group = 0; group < 4; ++group) odds[group] = __shfl_sync(kWholeWarp, odds_of(steps), group, 4);

  int4 whole[kQuads] = {};
#pragma unroll
  for (int chunk = 0; chunk < 2; ++chunk) {
    uint4 x[kQuads];
#pragma unroll
    for (int group = 0; group < 4; ++group) {
      uint32_t weights[4];
      unpacker.unpack(share, steps, chunk, group, weights);
#pragma unroll
      for (int quad = 0; quad < kQuads; ++quad) {
        if (group % 2 == 0) x[quad] = inputs[quad].planes[16 * chunk + 4 * group];
        const uint2 own = {word(x[quad], group % 2 * 2), word(x[quad], group % 2 * 2 + 1)};
        add_group(whole[quad], mma(weights, own), odds[group], chunk);
      }
    }
  }
#pragma unroll
  for (int quad = 0; quad < kQuads; ++quad) {
    const float unit = *inputs[quad].unit;
    terms[quad] = {{block_sum(whole[quad].x, whole[quad].y, unit), block_sum(whole[quad].z, whole[quad].w, unit)},
                   {half_of(share.scales, 0), half_of(share.scales, 1)}};
  }
}

// The same for a lone row, which most of a small round's experts have. Each group of a chunk takes a pair of the mma's
// columns, with zeros in the others, so a thread gets the sums of the very group whose factor it holds.
class OneRow {
 public:
  struct Term {
    float sum;
    float scale;
  };

  // For this thread's row of weights number threadIdx.x % 2.
  template <typename Table>
  __device__ Term multiply_block(const BlockShare& share, const Unpacker<Table>& unpacker, const Planes& planes,
                                 float unit) {
    const uint32_t own_group = threadIdx.x % 32 / 8;
    const uint32_t input =
        shared_address(&planes.runs[own_group / 2][threadIdx.x / 4 % 2][threadIdx.x % 4][own_group % 2]);
    const uint32_t steps = steps_of(share);
    int4 whole{};
#pragma unroll
    for (int chunk = 0; chunk < 2; ++chunk) {
      int4 sums{};
#pragma unroll
      for (int group = 0; group < 4; ++group) {
        uint32_t weights[4];
        unpacker.unpack(share, steps, chunk, group, weights);
        asm volatile("{ .reg .pred own; setp.eq.u32 own, %3, %4; @own ld.shared.v2.u32 {%0,%1}, [%2]; }"
                     : "+r"(x_[group].x), "+r"(x_[group].y)
                     : "r"(input + chunk * uint32_t{sizeof(Planes) / 2}), "r"(own_group), "r"(group));
        sums = mma(weights, x_[group], sums);
      }
      add_group(whole, sums, odds_of(steps), chunk);
    }
    const bool second = threadIdx.x % 2 != 0;
    const auto over_groups = [&](int of_first, int of_second) {
      const int half = (second ? of_second : of_first) + __shfl_xor_sync(kWholeWarp, second ? of_first : of_second, 1);
      return half + __shfl_xor_sync(kWholeWarp, half, 2);
    };
    return {block_sum(over_groups(whole.x, whole.z), over_groups(whole.y, whole.w), unit),
            half_of(share.scales, threadIdx.x % 2)};
  }

 private:
  uint2 x_[4] = {};
};

}  // namespace tf::sdk::cuda::integers
