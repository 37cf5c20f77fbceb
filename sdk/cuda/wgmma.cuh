// Hopper's warpgroup products: sums[64, N] += a[64, 16] * b[16, N], of bf16 values, in fp32.
//
// Warp w of the four has rows 16w to 16w + 15. Its sums[4i] to sums[4i + 3] are mma.m16n8k16's fragment for columns 8i
// to 8i + 7, and an `a` in registers is that instruction's too. The order of calls is
//
//     wgmma_begin();  wgmma(...)...;  wgmma_commit();  ...  wgmma_wait<0>();  pin(sums);
#pragma once

#include "sdk/cuda/kernel.cuh"

namespace tf::sdk::cuda {

// Describes a tile in shared memory whose rows are kRowBytes long (32, 64 or 128) and swizzled as the copy engine does.
// Adding (bytes / 16) moves it.
// - Rows along k, as in a weight [n, k]: move by 32 bytes for the next 16 terms. `slab_bytes` is not used.
// - Rows along n, for kTransposed: move by 16 rows. `slab_bytes` leads to the tile of the next kRowBytes / 2 columns.
template <uint32_t kRowBytes>
__device__ inline uint64_t tile_descriptor(uint32_t sixteenth_of_address, uint32_t slab_bytes = 16) {
  static_assert(kRowBytes == 32 || kRowBytes == 64 || kRowBytes == 128);
  constexpr uint64_t kSwizzle = kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : 3;
  constexpr uint64_t kEightRows = 8 * kRowBytes / 16;
  return kSwizzle << 62 | kEightRows << 32 | ((slab_bytes / 16 << 16) + sixteenth_of_address);
}

template <uint32_t kRowBytes>
__device__ inline uint64_t tile_descriptor(const void* tile, uint32_t slab_bytes = 16) {
  return tile_descriptor<kRowBytes>((shared_address(tile) & 0x3FFFF) / 16, slab_bytes);
}

// After other instructions have touched the registers that the next products use.
__device__ inline void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kStillInFlight>
__device__ inline void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kStillInFlight) : "memory");
}

// Keeps the compiler from moving work on these registers across this point.
template <int kCount>
__device__ inline void pin(float (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(values[i])::"memory");
}
template <int kCount>
__device__ inline void pin(uint32_t (&values)[kCount]) {
#pragma unroll
  for (uint32_t& value : values) asm volatile("" : "+r"(value)::"memory");
}

// An asm statement must spell out its operands: TF_SUMS_n are those of n sums, and TF_PLACES_n their numbers.
// clang-format off
#define TF_EIGHT(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3]), \
                    "+f"(sums[i + 4]), "+f"(sums[i + 5]), "+f"(sums[i + 6]), "+f"(sums[i + 7])
#define TF_SUMS_8 TF_EIGHT(0)
#define TF_SUMS_16 TF_SUMS_8, TF_EIGHT(8)
#define TF_SUMS_24 TF_SUMS_16, TF_EIGHT(16)
#define TF_SUMS_32 TF_SUMS_24, TF_EIGHT(24)
#define TF_SUMS_40 TF_SUMS_32, TF_EIGHT(32)
#define TF_SUMS_48 TF_SUMS_40, TF_EIGHT(40)
#define TF_SUMS_56 TF_SUMS_48, TF_EIGHT(48)
#define TF_SUMS_64 TF_SUMS_56, TF_EIGHT(56)
#define TF_SUMS_72 TF_SUMS_64, TF_EIGHT(64)
#define TF_SUMS_80 TF_SUMS_72, TF_EIGHT(72)
#define TF_SUMS_96 TF_SUMS_80, TF_EIGHT(80), TF_EIGHT(88)
#define TF_SUMS_112 TF_SUMS_96, TF_EIGHT(96), TF_EIGHT(104)
#define TF_SUMS_128 TF_SUMS_112, TF_EIGHT(112), TF_EIGHT(120)
#define TF_PLACES_8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define TF_PLACES_16 TF_PLACES_8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define TF_PLACES_24 TF_PLACES_16 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define TF_PLACES_32 TF_PLACES_24 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define TF_PLACES_40 TF_PLACES_32 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define TF_PLACES_48 TF_PLACES_40 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define TF_PLACES_56 TF_PLACES_48 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define TF_PLACES_64 TF_PLACES_56 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define TF_PLACES_72 TF_PLACES_64 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define TF_PLACES_80 TF_PLACES_72 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define TF_PLACES_96 TF_PLACES_80 ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define TF_PLACES_112 TF_PLACES_96 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"
#define TF_PLACES_128 TF_PLACES_112 ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

// wgmma(sums, a, b, add) for one N. `a` is a descriptor or four registers; without `add` the sums start from zero.
#define TF_WGMMA(N, count, p0, p1, p2, p3, p4, p5, p6)                                                              \
  template <bool kTransposed = false>                                                                               \
  __device__ inline void wgmma(float (&sums)[count], uint64_t a, uint64_t b, bool add = true) {                     \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #p0 ", 0;\n"                                                \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.bf16.bf16 {" TF_PLACES_##count "}, "               \
                 "%" #p3 ", %" #p2 ", add, 1, 1, 0, %" #p1 "; }"                                                    \
                 : TF_SUMS_##count : "r"(int{add}), "n"(int{kTransposed}), "l"(b), "l"(a));                         \
  }                                                                                                                 \
  template <bool kTransposed = false>                                                                               \
  __device__ inline void wgmma(float (&sums)[count], const uint32_t (&a)[4], uint64_t b, bool add = true) {         \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #p0 ", 0;\n"                                                \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.bf16.bf16 {" TF_PLACES_##count "}, "               \
                 "{%" #p3 ", %" #p4 ", %" #p5 ", %" #p6 "}, %" #p2 ", add, 1, 1, %" #p1 "; }"                       \
                 : TF_SUMS_##count                                                                                  \
                 : "r"(int{add}), "n"(int{kTransposed}), "l"(b), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));       \
  }
// clang-format on

TF_WGMMA(16, 8, 8, 9, 10, 11, 12, 13, 14)
TF_WGMMA(32, 16, 16, 17, 18, 19, 20, 21, 22)
TF_WGMMA(48, 24, 24, 25, 26, 27, 28, 29, 30)
TF_WGMMA(64, 32, 32, 33, 34, 35, 36, 37, 38)
TF_WGMMA(80, 40, 40, 41, 42, 43, 44, 45, 46)
TF_WGMMA(96, 48, 48, 49, 50, 51, 52, 53, 54)
TF_WGMMA(112, 56, 56, 57, 58, 59, 60, 61, 62)
TF_WGMMA(128, 64, 64, 65, 66, 67, 68, 69, 70)
TF_WGMMA(144, 72, 72, 73, 74, 75, 76, 77, 78)
TF_WGMMA(160, 80, 80, 81, 82, 83, 84, 85, 86)
TF_WGMMA(192, 96, 96, 97, 98, 99, 100, 101, 102)
TF_WGMMA(256, 128, 128, 129, 130, 131, 132, 133, 134)

}  // namespace tf::sdk::cuda
