// Each way in which a cubin states a kernel's figures. No SDK header is included, so that it compiles in a moment.

__device__ __noinline__ float no_kernel(float x) { return sinf(x); }

template <int kBytes>
__global__ void __launch_bounds__(96) static_shared(float* data) {
  __shared__ char bytes[kBytes];
  bytes[threadIdx.x] = static_cast<char>(data[threadIdx.x]);
  __syncthreads();
  data[threadIdx.x] = no_kernel(bytes[threadIdx.y]);
}
template __global__ void static_shared<100>(float*);
template __global__ void static_shared<2000>(float*);

__global__ void dynamic_shared(float* data) {
  extern __shared__ float words[];
  words[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = words[1];
}

#if __CUDA_ARCH__ >= 900
#define CLUSTER __cluster_dims__(2, 3, 1)
#else
#define CLUSTER
#endif

extern "C" __global__ void CLUSTER clustered(float* data) { data[threadIdx.x] = 1; }
