/* tf.kernels/1: what kernels a plugin holds, and the evidence that they are right. */
#ifndef TF_ABI_KERNELS_H
#define TF_ABI_KERNELS_H

#include "base.h"
#include "device.h"

#define TF_KERNELS "tf.kernels/1"

/* One GPU function as compiled for one SM. Owned by the plugin until it is unloaded. */
typedef struct tf_kernel_record {
  uint32_t size;
  uint32_t compute_capability; /* 90 for sm_90 and sm_90a */
  const char* architecture;    /* "sm_90a" */
  const char* symbol;          /* mangled */
  const char* name;            /* for people */
  uint32_t registers;
  uint32_t static_shared_bytes;
  uint32_t launch_bound; /* the most threads it was compiled for; 0: none stated */
  /* The widest launch that the plugin makes of it. */
  uint32_t threads;
  uint32_t dynamic_shared_bytes;
  uint32_t shared_opt_in; /* 1 if the launch raises the 48 KiB limit */
  uint32_t cluster_blocks;
} tf_kernel_record;
#define TF_KERNEL_RECORD_SIZE TF_SIZE_THROUGH(tf_kernel_record, cluster_blocks)

/* What the driver says of a function once it is loaded on the current card. */
typedef struct tf_kernel_usage {
  uint32_t size;
  uint32_t registers;
  uint32_t static_shared_bytes;
  uint32_t most_threads;
} tf_kernel_usage;
#define TF_KERNEL_USAGE_SIZE TF_SIZE_THROUGH(tf_kernel_usage, most_threads)

typedef struct tf_contract_options {
  uint32_t size;
  uint32_t small;     /* 1: few and small launches, for CI and sanitizers */
  const char* filter; /* only names that hold one of its comma-separated parts; NULL or "": all */
  uint64_t seed;
} tf_contract_options;
#define TF_CONTRACT_OPTIONS_SIZE TF_SIZE_THROUGH(tf_contract_options, seed)

enum {
  TF_VERDICT_PASS = 0,
  TF_VERDICT_FAIL = 1,
  TF_VERDICT_NOT_APPLICABLE = 2,
  TF_VERDICT_KNOWN = 3,    /* a failure that the kernel lists */
  TF_VERDICT_RED = 4,      /* a planted flaw was caught */
  TF_VERDICT_MISSED = 5,   /* a planted flaw was not */
  TF_VERDICT_NOT_RUN = 6,  /* the kernel is another target's, or the device was lost */
  TF_VERDICT_UNCOVERED = 7 /* a kernel has no case, and its plugin does not promise one */
};

/* One kernel at one gate. */
typedef struct tf_contract_result {
  uint32_t size;
  uint32_t verdict;
  const char* gate;
  const char* name;
  const char* evidence;
  double seconds;
} tf_contract_result;
#define TF_CONTRACT_RESULT_SIZE TF_SIZE_THROUGH(tf_contract_result, seconds)

/* Called on the caller's thread; `result` is borrowed. */
typedef void (*tf_contract_sink)(void* user, const tf_contract_result* result);

typedef struct tf_kernels {
  uint32_t size;
  /* [any] NULL past the end. Touches no device. */
  const tf_kernel_record* (*record_at)(uint64_t index);
  /* [any] Optional. Loads the function of `record_at(index)` on the calling thread's card. */
  tf_status (*usage_at)(uint64_t index, tf_kernel_usage* usage, tf_error* error);
  /* [any] Optional. Runs the gates of the kernels for the device's target; the device is lent for the call, as to an
   * instance on this thread. A kernel that fails is a result, not an error. */
  tf_status (*run_contract)(const tf_device* device, const tf_contract_options* options, tf_contract_sink sink,
                            void* user, tf_error* error);
} tf_kernels;
#define TF_KERNELS_SIZE TF_SIZE_THROUGH(tf_kernels, run_contract)

#endif
