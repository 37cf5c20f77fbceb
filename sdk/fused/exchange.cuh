// How the fused kernel's SMs hand vectors to one another. phases.h says why a wait is one trip to L2.
#pragma once

#include "sdk/fused/memory.cuh"

namespace tf::sdk::fused {

template <int kWords>
__device__ inline void load_if(bool wanted, uint32_t (&to)[kWords], const uint32_t* from) {
  if constexpr (kWords == 4) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.relaxed.gpu.global.v4.u32 {%0,%1,%2,%3}, [%4]; }"
                 : "+r"(to[0]), "+r"(to[1]), "+r"(to[2]), "+r"(to[3])
                 : "l"(from), "r"(int{wanted})
                 : "memory");
  } else if constexpr (kWords == 2) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %3, 0; @p ld.relaxed.gpu.global.v2.u32 {%0,%1}, [%2]; }"
                 : "+r"(to[0]), "+r"(to[1])
                 : "l"(from), "r"(int{wanted})
                 : "memory");
  } else {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.relaxed.gpu.global.u32 %0, [%1]; }"
                 : "+r"(to[0])
                 : "l"(from), "r"(int{wanted})
                 : "memory");
  }
}

__device__ inline void publish(uint32_t offset, uint32_t bits) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(shared().exchange + offset), "r"(~bits) : "memory");
}
__device__ inline void publish(uint32_t offset, float2 values) {
  asm volatile("st.relaxed.gpu.global.v2.u32 [%0], {%1, %2};" ::"l"(shared().exchange + offset),
               "r"(~__float_as_uint(values.x)), "r"(~__float_as_uint(values.y))
               : "memory");
}

// Waits for `count` of kMost stretches of kWords words, `stride` apart; the rest read as zero. An SM that has
// waited for seconds gives up for good. What it lacks then reads as NaN, which reaches the logits, and so the
// host.
template <int kMost, int kWords>
__device__ inline void await(uint32_t (&words)[kMost][kWords], uint32_t offset, uint32_t stride, int count) {
  const uint32_t* from = shared().exchange + offset;
  bool lacks[kMost];
#pragma unroll
  for (int i = 0; i < kMost; ++i) {
    lacks[i] = i < count;
#pragma unroll
    for (uint32_t& word : words[i]) word = ~0U;
  }
  int patience = shared().patience;
  for (bool lacks_any = true; lacks_any;) {
#pragma unroll
    for (int i = 0; i < kMost; ++i) load_if(lacks[i], words[i], from + i * stride);
    lacks_any = false;
#pragma unroll
    for (int i = 0; i < kMost; ++i) {
      uint32_t least = ~0U;
#pragma unroll
      for (const uint32_t word : words[i]) least = min(least, word);
      lacks_any |= lacks[i] = least == 0;
    }
    lacks_any = lacks_any && --patience > 0;
  }
  if (patience <= 0) shared().patience = 1;
#pragma unroll
  for (int i = 0; i < kMost * kWords; ++i) words[i / kWords][i % kWords] = ~words[i / kWords][i % kWords];
}

__device__ inline float await(uint32_t offset) {
  uint32_t word[1][1] = {};
  await(word, offset, 0, 1);
  return __uint_as_float(word[0][0]);
}

}  // namespace tf::sdk::fused
