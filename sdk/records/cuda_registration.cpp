// When a library loads, nvcc's start-up code tells the CUDA runtime which symbol each host address stands for. Plugins
// are linked with --wrap so that the records hear it too: the runtime would only tell them with a GPU present.
#include "sdk/records/image.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

void __real___cudaRegisterFunction(void** image, const char* host_function, char* device_function, const char* symbol,
                                   int thread_limit, void* thread, void* block, void* block_size, void* grid_size,
                                   int* warp_size);

void __wrap___cudaRegisterFunction(void** image, const char* host_function, char* device_function, const char* symbol,
                                   int thread_limit, void* thread, void* block, void* block_size, void* grid_size,
                                   int* warp_size) {
  tf::sdk::records::host_functions().emplace(symbol, host_function);
  __real___cudaRegisterFunction(image, host_function, device_function, symbol, thread_limit, thread, block, block_size,
                                grid_size, warp_size);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
