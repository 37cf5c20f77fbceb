// What a Hopper-only kernel is written with: the copy engine's boxes, barriers.cuh, and wgmma.cuh's products.
//
// Name the kernel hopper_*, put its body under `#if TF_HOPPER_CODE` (other SMs get an empty function, which is never
// launched), and choose it by hopper_kernels_allowed().
#pragma once

#include "sdk/cuda/barriers.cuh"
#include "sdk/cuda/hopper.h"
#include "sdk/cuda/tensor_map.h"
#include "sdk/cuda/wgmma.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define TF_HOPPER_CODE 1
#else
#define TF_HOPPER_CODE 0
#pragma nv_diag_suppress 177  // what only an emptied kernel calls is unused
#endif

namespace tf::sdk::cuda {

inline constexpr uint32_t kWarpgroup = 128;
// Swizzled tiles start at multiples of this. Ask for that much more dynamic shared memory.
inline constexpr uint32_t kTileAlignment = 1024;

template <typename T>
__device__ inline T& aligned_shared() {
  extern __shared__ uint8_t unaligned_shared[];
  return *reinterpret_cast<T*>(unaligned_shared + (0U - shared_address(unaligned_shared)) % kTileAlignment);
}

// The compiler knows that it is the same for a whole warp.
__device__ inline uint32_t warpgroup_index() { return __shfl_sync(kWholeWarp, threadIdx.x / kWarpgroup, 0); }

// Between a thread's ordinary stores to shared memory and the barrier after which wgmma or the copy engine reads them.
__device__ inline void publish_shared_stores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// By a whole warpgroup, in a kernel with __launch_bounds__(threads, 1) whose roles are the branches of one if.
template <int kRegisters>
__device__ inline void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}
template <int kRegisters>
__device__ inline void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// A load is one thread's call, and counts its bytes, the box's zeros too, towards `landed`.
#define TF_LOAD_BOX(rank, places, ...)                                             \
  asm volatile("cp.async.bulk.tensor." #rank                                       \
               "d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, " \
               "{" places "}], [%2];" ::"r"(shared_address(to)),                   \
               "l"(&map), "r"(shared_address(&landed)), __VA_ARGS__                \
               : "memory")

__device__ inline void load_box(void* to, const CUtensorMap& map, Barrier& landed, int x, int y) {
  TF_LOAD_BOX(2, "%3, %4", "r"(x), "r"(y));
}
__device__ inline void load_box(void* to, const CUtensorMap& map, Barrier& landed, int x, int y, int z) {
  TF_LOAD_BOX(3, "%3, %4, %5", "r"(x), "r"(y), "r"(z));
}
__device__ inline void load_box(void* to, const CUtensorMap& map, Barrier& landed, int x, int y, int z, int w) {
  TF_LOAD_BOX(4, "%3, %4, %5, %6", "r"(x), "r"(y), "r"(z), "r"(w));
}

#undef TF_LOAD_BOX

// For a box that will not be read again: L2 gives it up before anything else.
__device__ inline void stream_box(void* to, const CUtensorMap& map, Barrier& landed, int x, int y, int z) {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%3, %4, %5}], [%2], %6;" ::"r"(shared_address(to)),
      "l"(&map), "r"(shared_address(&landed)), "r"(x), "r"(y), "r"(z), "l"(policy)
      : "memory");
}

}  // namespace tf::sdk::cuda
