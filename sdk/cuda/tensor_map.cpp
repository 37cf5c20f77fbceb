#include "sdk/cuda/tensor_map.h"

#include <array>
#include <string>

#include "sdk/cuda/launch.h"

namespace tf::sdk::cuda {
namespace {

constexpr size_t kMostAxes = 5;

// Asked of the runtime, since a link to libcuda would keep a plugin from loading where there is no driver.
decltype(&cuTensorMapEncodeTiled) find_encoder() {
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault, nullptr),
        "asking the driver for tensor maps");
  if (function == nullptr) throw Error(TF_UNSUPPORTED, "the NVIDIA driver has no tensor maps");
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

CUtensorMapDataType element_of(uint64_t bytes) {
  if (bytes == 1) return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  return bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
}

CUtensorMapSwizzle swizzle_of(uint32_t bytes) {
  if (bytes == 0) return CU_TENSOR_MAP_SWIZZLE_NONE;
  if (bytes == 32) return CU_TENSOR_MAP_SWIZZLE_32B;
  return bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_128B;
}

}  // namespace

CUtensorMap tensor_map(const void* data, std::initializer_list<Axis> axes, uint32_t swizzle_bytes) {
  static const auto encode = find_encoder();
  std::array<cuuint64_t, kMostAxes> sizes{};
  std::array<cuuint64_t, kMostAxes> strides{};
  std::array<cuuint32_t, kMostAxes> box{};
  std::array<cuuint32_t, kMostAxes> steps{};
  uint32_t rank = 0;
  for (const Axis& axis : axes) {
    sizes.at(rank) = axis.size;
    strides[rank] = axis.stride_bytes;
    box[rank] = axis.box;
    steps[rank++] = axis.step;
  }
  CUtensorMap map{};
  const CUresult result = encode(&map, element_of(strides[0]), rank, const_cast<void*>(data), sizes.data(), &strides[1],
                                 box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(swizzle_bytes),
                                 CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) {
    throw Error(TF_DEVICE_FAULT, "the driver refused a tensor map with error " + std::to_string(result));
  }
  return map;
}

}  // namespace tf::sdk::cuda
