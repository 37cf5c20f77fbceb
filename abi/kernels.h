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

typedef struct tf_kernels {
  uint32_t size;
  /* [any] NULL past the end. Touches no device. */
  const tf_kernel_record* (*record_at)(uint64_t index);
} tf_kernels;
#define TF_KERNELS_SIZE TF_SIZE_THROUGH(tf_kernels, record_at)

#endif
