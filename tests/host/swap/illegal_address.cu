// Loses the calling process its CUDA context, as a kernel with a bad pointer does.

__global__ void store(int* address) { *address = 1; }

extern "C" void write_to_illegal_address() {
  store<<<1, 1>>>(reinterpret_cast<int*>(64));
  static_cast<void>(cudaDeviceSynchronize());
}
