// Dense GEMMs by cuBLASLt. Link tf_sdk_blas.
//
// On one card with one library, equal shapes and values give equal bits. A row's bits do depend on the row count, so
// this serves whole pictures and never a language model.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>

#include "sdk/base/device_buffer.h"
#include "sdk/cuda/launch.h"

struct cublasLtContext;

namespace tf::sdk::cuda {

class Blas;

enum class Element : uint8_t { kBf16, kF32 };

// Everything is row-major, and strides count elements; one of 0 means dense rows.
struct MatmulShape {
  uint32_t rows = 0;
  uint32_t n = 0;
  uint32_t k = 0;
  Element in = Element::kBf16;   // of x and w. kF32 is true fp32, never TF32; sums are always fp32
  Element out = Element::kBf16;  // of y, the bias and the addend
  bool w_is_k_by_n = false;      // otherwise [n, k], as a Linear's weight
  uint32_t x_stride = 0;
  uint32_t w_stride = 0;
  uint32_t y_stride = 0;

  auto operator<=>(const MatmulShape&) const = default;
};

// y[rows, n] = scale * x[rows, k] * w + bias[n] + addend[rows, n], rounded once. Pointers are aligned to 16 bytes.
struct Matmul {
  static constexpr const char* kName = "blas_matmul";

  MatmulShape shape{};
  const void* x = nullptr;
  const void* w = nullptr;
  void* y = nullptr;
  const void* bias = nullptr;
  const void* addend = nullptr;  // laid out as y, which it may be
  float scale = 1;
  Blas* blas = nullptr;
};

// For one thread, and one stream at a time. No queued GEMM may outlive it.
class Blas {
 public:
  static constexpr uint64_t kWorkspaceBytes = uint64_t{32} << 20;  // taken from the device's budget

  explicit Blas(const tf_device& device);
  ~Blas();

  // Whether the library has a kernel for it; it may have one only without the bias.
  bool takes(const Matmul& op);
  // Throws Error(TF_UNSUPPORTED) if it has none.
  void run(const Queue& queue, const Matmul& op);

 private:
  struct Plan;

  Plan& plan_for(const Matmul& op);

  DeviceBuffer workspace_;
  std::unique_ptr<cublasLtContext, void (*)(cublasLtContext*)> handle_;
  std::map<std::pair<MatmulShape, bool>, std::unique_ptr<Plan>> plans_;  // by shape, and whether there is a bias
};

inline void run(const Queue& queue, const Matmul& op) { op.blas->run(queue, op); }

}  // namespace tf::sdk::cuda
