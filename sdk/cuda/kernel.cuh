// What every kernel is written with: launching, ordering, copies, tensor-core and reduction primitives.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>

#include "sdk/base/tensors.h"
#include "sdk/cuda/launch.h"
#include "sdk/records/launch.h"
#include "sdk/records/launch_log.h"

namespace tf::sdk::cuda {

inline constexpr uint32_t kWholeWarp = 0xFFFFFFFFU;

// For a block whose size is known only at run time. The template's arguments go into the plugin's kernel records, and
// no launch may exceed them.
template <auto kKernel, uint32_t kMostThreads, uint32_t kMostSharedBytes = 0, typename... Args>
void launch_up_to(const Queue& queue, dim3 grid, uint32_t threads, size_t shared_bytes, const Args&... args) {
  static_cast<void>(records::Declaration<kKernel, kMostThreads, kMostSharedBytes>::kDeclared);
  if (threads > kMostThreads || shared_bytes > kMostSharedBytes) {
    refuse_launch(threads, shared_bytes, kMostThreads, kMostSharedBytes);
  }
  if constexpr (kMostSharedBytes > records::kSharedBytesWithoutOptIn) {
    check(cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kMostSharedBytes),
          "reserving shared memory");
  }
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid, dim3(threads), shared_bytes, queue.stream, &overlap, queue.overlap ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, kKernel, args...), "launching a kernel");
  records::log_launch(reinterpret_cast<const void*>(kKernel));
}

template <auto kKernel, uint32_t kThreads, uint32_t kSharedBytes = 0, typename... Args>
void launch(const Queue& queue, dim3 grid, const Args&... args) {
  launch_up_to<kKernel, kThreads, kSharedBytes>(queue, grid, kThreads, kSharedBytes, args...);
}

// Lets the next kernel start fetching its weights.
__device__ inline void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Until this returns a kernel writes nothing, and reads nothing that the same pass writes. Some block of every kernel
// must call it: that is what orders a kernel after those further back than its neighbour.
__device__ inline void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ inline void prefetch_l2(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// One thread's call for a stretch whose place and length are multiples of 16. It does nothing before sm_90.
__device__ inline void prefetch_l2([[maybe_unused]] const void* address, [[maybe_unused]] uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#endif
}

// Weights are read once, so they stay out of L1, which the activations need.
__device__ inline uint4 load_weights16(const void* address) {
  uint4 value;
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
               : "l"(address));
  return value;
}

__device__ inline uint32_t load_weights4(const void* address) {
  uint32_t value;
  asm volatile("ld.global.nc.L1::no_allocate.u32 %0, [%1];" : "=r"(value) : "l"(address));
  return value;
}

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// A warp's copies to shared memory are much slower where they straddle lines of this many bytes.
inline constexpr uint32_t kLineBytes = 128;

// The block's dynamic shared memory. It starts a line, whatever static memory lies before it.
template <typename T>
__device__ inline T* dynamic_shared() {
  extern __shared__ __align__(kLineBytes) std::byte dynamic_memory[];
  return reinterpret_cast<T*>(dynamic_memory);
}

// Copies 16 bytes to shared memory, or writes zeros there.
__device__ inline void copy_async(void* to, const void* from, bool present = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(present ? 16 : 0)
               : "memory");
}

__device__ inline void copy_word_async(void* to, const void* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)), "l"(from) : "memory");
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kStillInFlight>
__device__ inline void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStillInFlight) : "memory");
}

// Four 8x8 matrices of bf16 from shared memory. Lane 8m + r names row r of matrix m.
__device__ inline uint4 load_fragments(uint32_t row_address) {
  uint4 r;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
               : "r"(row_address)
               : "memory");
  return r;
}

__device__ inline uint4 load_fragments(const void* row) { return load_fragments(shared_address(row)); }

__device__ inline uint4 load_fragments_transposed(const void* row) {
  uint4 r;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
               : "r"(shared_address(row))
               : "memory");
  return r;
}

// sums[16, 8] += a[16, 16] * b[16, 8], in the fragments of PTX's mma.m16n8k16.
__device__ inline void mma(float (&sums)[4], uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0,
                           uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

__device__ inline uint32_t pack_bf16(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ inline uint16_t to_bf16(float value) { return __bfloat16_as_ushort(__float2bfloat16_rn(value)); }

// `column` is a multiple of 4.
__device__ inline void store4(const Operand& operand, uint32_t row, uint32_t column, float4 values) {
  uint16_t* first = operand.row(row) + Operand::place(column);
  *reinterpret_cast<uint32_t*>(first) = pack_bf16(values.x, values.y);
  *reinterpret_cast<uint32_t*>(first + Operand::place(2)) = pack_bf16(values.z, values.w);
}

// Called by a whole block, for a row whose kernel writes only the real columns.
__device__ inline void clear_padding(const Operand& operand, uint32_t row) {
  for (uint32_t column = operand.width + threadIdx.x; column < padded(operand.width); column += blockDim.x) {
    operand.row(row)[Operand::place(column)] = 0;
  }
}

__device__ inline float4 load4(const float* address) { return *reinterpret_cast<const float4*>(address); }

__device__ inline uint32_t word(const uint4& words, int index) {
  return index == 0 ? words.x : index == 1 ? words.y : index == 2 ? words.z : words.w;
}

__device__ inline float silu(float value) { return __fdividef(value, 1.0F + __expf(-value)); }

// An integer that sorts as the float does.
__device__ inline uint32_t sortable(float value) {
  const uint32_t bits = __float_as_uint(value + 0.0F);  // -0 ties with +0
  return (bits & 0x80000000U) != 0 ? ~bits : bits | 0x80000000U;
}

__device__ inline float from_sortable(uint32_t key) {
  return __uint_as_float((key & 0x80000000U) != 0 ? key & 0x7FFFFFFFU : ~key);
}

template <typename T, typename Combine>
__device__ inline T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  return value;
}

// Every thread gets the result, combined in one fixed order. T{} must be neutral.
template <typename T, typename Combine>
__device__ inline T block_reduce(T value, Combine combine) {
  __shared__ T of_warp[32];
  const uint32_t lane = threadIdx.x % 32;
  value = warp_reduce(value, combine);
  __syncthreads();
  if (lane == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  return warp_reduce(lane < blockDim.x / 32 ? of_warp[lane] : T{}, combine);
}

struct Add {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Larger {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a > b ? a : b;
  }
};

// The sum of `value` over the block's earlier threads.
__device__ inline uint32_t block_sum_before(uint32_t value) {
  __shared__ uint32_t of_warp[32];
  const uint32_t lane = threadIdx.x % 32;
  uint32_t through = value;
#pragma unroll
  for (uint32_t distance = 1; distance < 32; distance *= 2) {
    const uint32_t earlier = __shfl_up_sync(kWholeWarp, through, distance);
    if (lane >= distance) through += earlier;
  }
  __syncthreads();
  if (lane == 31) of_warp[threadIdx.x / 32] = through;
  __syncthreads();
  return through - value + __reduce_add_sync(kWholeWarp, lane < threadIdx.x / 32 ? of_warp[lane] : 0U);
}

}  // namespace tf::sdk::cuda
