/* An opened checkpoint, lent by the host. It and everything reached through it stay valid, and unchanged, until the
 * call it was passed to returns or, for `create`, until that instance is destroyed.
 *
 * The exception is a file that someone overwrites in place. Its tensors' data stay readable but may hold anything; the
 * host discards the result of a call that could have seen that, and afterwards only destroys the instance. */
#ifndef TF_ABI_CHECKPOINT_H
#define TF_ABI_CHECKPOINT_H

#include "base.h"

/* For tf_plan_report.property, under any capability: "true" if the instance reads no tensor's data once `create` has
 * returned. It then serves on when the files change. */
#define TF_PROPERTY_WEIGHTS_COPIED "weights.copied"

typedef struct tf_tensor {
  uint32_t size;
  uint32_t rank;
  const char* name;
  const char* dtype;     /* as the file spells it: "BF16", "F32", "U8", "F8_E4M3", "Q4_K", ... */
  const uint64_t* shape; /* [rank], outermost first; in a GGUF it counts values, not blocks */
  const void* data;      /* mapped read-only, with no promise of alignment */
  uint64_t bytes;
} tf_tensor;
#define TF_TENSOR_SIZE TF_SIZE_THROUGH(tf_tensor, bytes)

typedef struct tf_checkpoint tf_checkpoint;
struct tf_checkpoint {
  uint32_t size;
  void* host;
  const char* path;   /* its folder or file, for a plugin that has a loader of its own */
  const char* format; /* "safetensors" or "gguf" */
  uint64_t tensor_count;
  /* [any] NULL past the end. */
  const tf_tensor* (*tensor_at)(const tf_checkpoint* self, uint64_t index);
  /* [any] NULL when absent. */
  const tf_tensor* (*find_tensor)(const tf_checkpoint* self, const char* name);
  /* [any] A text file beside the weights, such as "config.json", less any byte-order mark. NULL when absent.
   * In JSON, Python's bare Infinity is lent as 1e308 and its NaN as null.
   * A GGUF's "config.json" is its metadata, as one flat object without the "tokenizer." keys. */
  const char* (*document)(const tf_checkpoint* self, const char* name);
};
#define TF_CHECKPOINT_SIZE TF_SIZE_THROUGH(tf_checkpoint, document)

#endif
