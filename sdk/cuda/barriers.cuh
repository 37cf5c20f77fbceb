// What warps with different roles meet by, from sm_90 on: barriers in shared memory, and copies that count towards
// them.
#pragma once

#include "sdk/cuda/kernel.cuh"

namespace tf::sdk::cuda {

// An mbarrier. A phase ends once all its arrivals and all the bytes that they announced are in.
struct Barrier {
  uint64_t state;

  // By one thread; then publish_barriers() and __syncthreads().
  __device__ void init(uint32_t arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  __device__ void arrive_for(uint32_t threads) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(threads) : "memory");
  }
  __device__ void arrive_expecting(uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }
  // One arrival, once this thread's copy_async() calls so far have landed. Whoever waits for it calls
  // publish_shared_stores() before wgmma reads them.
  __device__ void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(this)) : "memory");
  }
  // For the end of phase 0, 1, 2 and so on, which must be the current or the last one. Phase -1 has always ended.
  __device__ void wait(uint32_t phase) {
    asm volatile(
        "{ .reg .pred ended;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
        "@!ended bra again; }" ::"r"(shared_address(this)),
        "r"(phase % 2)
        : "memory");
  }
};

__device__ inline void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

// A ring of stages in shared memory, which some threads fill and whole warps use.
template <uint32_t kMostStages>
struct StageRing {
  Barrier full[kMostStages];
  Barrier empty[kMostStages];

  // Each thread keeps its own.
  struct Place {
    uint32_t stage = 0;
    uint32_t lap = 0;

    __device__ void advance(uint32_t stages = kMostStages) {
      if (++stage < stages) return;
      stage = 0;
      ++lap;
    }
  };

  __device__ void init(uint32_t filling_arrivals, uint32_t using_warps) {
    for (uint32_t stage = 0; stage < kMostStages; ++stage) {
      full[stage].init(filling_arrivals);
      empty[stage].init(using_warps);
    }
  }
  // Waits until the stage is free, and returns the barrier that its fillers arrive at.
  __device__ Barrier& claim(Place at) {
    empty[at.stage].wait(at.lap - 1);
    return full[at.stage];
  }
  __device__ void await(Place at) { full[at.stage].wait(at.lap); }
  __device__ void release(uint32_t stage) {
    if (threadIdx.x % 32 == 0) empty[stage].arrive();
  }
};

// True for one thread of a warp. The compiler knows that, and keeps its copies' operands in uniform registers.
__device__ inline bool elect_one() {
  uint32_t elected;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.u32 %0, 1, 0, one; }" : "=r"(elected));
  return elected != 0;
}

// Hardware barriers 1 to 15. `threads` counts both those that wait and those that only arrive.
__device__ inline void sync_named(uint32_t id, uint32_t threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}
__device__ inline void arrive_named(uint32_t id, uint32_t threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// One thread's call to the copy engine. Both places and the count, which goes towards `landed`, are multiples of 16.
// With kReadOnce, L2 gives these bytes up first.
template <bool kReadOnce = false>
__device__ inline void load_bytes(void* to, const void* from, uint32_t bytes, Barrier& landed) {
  uint64_t policy;
  if constexpr (kReadOnce) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy));
  }
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::
          "r"(shared_address(to)),
      "l"(from), "r"(bytes), "r"(shared_address(&landed)), "l"(policy)
      : "memory");
}

}  // namespace tf::sdk::cuda
