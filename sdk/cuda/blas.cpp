#include "sdk/cuda/blas.h"

#include <cublasLt.h>
#include <dlfcn.h>

#include <optional>
#include <string>

namespace tf::sdk::cuda {
namespace {

constexpr size_t kMostPlans = 1024;
constexpr uint32_t kAlignment = 16;

void require(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(status == CUBLAS_STATUS_ALLOC_FAILED ? TF_OUT_OF_MEMORY : TF_DEVICE_FAULT,
              std::string("cuBLASLt failed while ") + doing + ": " + cublasLtGetStatusString(status));
}

// The library stays when the plugin goes: what it sets up once a process it would otherwise set up at every swap.
void keep_library_loaded() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<const void*>(&cublasLtCreate), &library) == 0) return;
  if (void* handle = dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE)) dlclose(handle);
}

cublasLtHandle_t create_handle() {
  keep_library_loaded();
  cublasLtHandle_t handle = nullptr;
  require(cublasLtCreate(&handle), "starting");
  return handle;
}

cudaDataType type_of(Element element) { return element == Element::kBf16 ? CUDA_R_16BF : CUDA_R_32F; }

// The library is column-major: to it this is [width, rows].
void describe(cublasLtMatrixLayoutOpaque_t& layout, Element element, uint32_t rows, uint32_t width, uint32_t stride) {
  require(cublasLtMatrixLayoutInit(&layout, type_of(element), width, rows, stride != 0 ? stride : width),
          "describing a matrix");
}

template <typename T>
void set(cublasLtMatmulDescOpaque_t& operation, cublasLtMatmulDescAttributes_t attribute, T value) {
  require(cublasLtMatmulDescSetAttribute(&operation, attribute, &value, sizeof(T)), "describing a GEMM");
}

template <typename T>
void set(cublasLtMatmulPreferenceOpaque_t& wishes, cublasLtMatmulPreferenceAttributes_t attribute, T value) {
  require(cublasLtMatmulPreferenceSetAttribute(&wishes, attribute, &value, sizeof(T)), "limiting its kernels");
}

cublasLtMatmulPreferenceOpaque_t reproducible_kernels() {
  cublasLtMatmulPreferenceOpaque_t wishes{};
  require(cublasLtMatmulPreferenceInit(&wishes), "limiting its kernels");
  set(wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, Blas::kWorkspaceBytes);
  // Parts of a split sum meet in fp32 in the workspace: never in place, nor rounded to the output's type.
  set(wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto matrix : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    set(wishes, matrix, kAlignment);
  }
  return wishes;
}

}  // namespace

// Descriptors are held by value, so there is nothing to destroy.
struct Blas::Plan {
  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatrixLayoutOpaque_t w{};
  cublasLtMatrixLayoutOpaque_t x{};
  cublasLtMatrixLayoutOpaque_t y{};
  std::optional<cublasLtMatmulAlgo_t> kernel;
};

Blas::Blas(const tf_device& device)
    : workspace_(device, kWorkspaceBytes),
      handle_(create_handle(), [](cublasLtHandle_t handle) { cublasLtDestroy(handle); }) {}

Blas::~Blas() = default;

// The library's first choice, never a timed one, which could differ between runs.
Blas::Plan& Blas::plan_for(const Matmul& op) {
  const MatmulShape& shape = op.shape;
  const std::pair key(shape, op.bias != nullptr);
  if (const auto found = plans_.find(key); found != plans_.end()) return *found->second;

  auto plan = std::make_unique<Plan>();
  require(cublasLtMatmulDescInit(&plan->operation, CUBLAS_COMPUTE_32F, CUDA_R_32F), "describing a GEMM");
  set(plan->operation, CUBLASLT_MATMUL_DESC_TRANSA, shape.w_is_k_by_n ? CUBLAS_OP_N : CUBLAS_OP_T);
  if (op.bias != nullptr) {
    set(plan->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(plan->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t{kAlignment});  // only its alignment is looked at
  }
  describe(plan->w, shape.in, shape.w_is_k_by_n ? shape.k : shape.n, shape.w_is_k_by_n ? shape.n : shape.k,
           shape.w_stride);
  describe(plan->x, shape.in, shape.rows, shape.k, shape.x_stride);
  describe(plan->y, shape.out, shape.rows, shape.n, shape.y_stride);

  cublasLtMatmulPreferenceOpaque_t wishes = reproducible_kernels();
  cublasLtMatmulHeuristicResult_t choice{};
  int choices = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(handle_.get(), &plan->operation, &plan->w, &plan->x,
                                                               &plan->y, &plan->y, &wishes, 1, &choice, &choices);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) require(status, "choosing a kernel");
  if (choices > 0) plan->kernel = choice.algo;

  if (plans_.size() == kMostPlans) plans_.clear();
  return *(plans_[key] = std::move(plan));
}

bool Blas::takes(const Matmul& op) { return plan_for(op).kernel.has_value(); }

void Blas::run(const Queue& queue, const Matmul& op) {
  Plan& plan = plan_for(op);
  if (!plan.kernel) {
    const MatmulShape& shape = op.shape;
    throw Error(TF_UNSUPPORTED, "cuBLASLt has no kernel for a GEMM of " + std::to_string(shape.rows) + " rows, " +
                                    std::to_string(shape.n) + " outputs and " + std::to_string(shape.k) + " terms");
  }
  if (op.bias != nullptr) set(plan.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, op.bias);
  const float beta = op.addend != nullptr ? 1 : 0;
  const void* addend = op.addend != nullptr ? op.addend : op.y;
  require(cublasLtMatmul(handle_.get(), &plan.operation, &op.scale, op.w, &plan.w, op.x, &plan.x, &beta, addend,
                         &plan.y, op.y, &plan.y, &*plan.kernel, workspace_.data(), kWorkspaceBytes, queue.stream),
          "queueing a GEMM");
}

}  // namespace tf::sdk::cuda
