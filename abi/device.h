/* Where a model runs, and the host's offer to own the memory it runs in. One budget covers all plugins. */
#ifndef TF_ABI_DEVICE_H
#define TF_ABI_DEVICE_H

#include "base.h"

/* Enough to plan with; no device is open. */
typedef struct tf_target {
  uint32_t size;
  uint32_t compute_capability; /* 90 for sm_90; 0 on the CPU, or when no card is known */
  const char* name;            /* "cpu" or "cuda" */
  uint32_t threads;            /* CPU threads that the plugin may keep busy */
} tf_target;
#define TF_TARGET_SIZE TF_SIZE_THROUGH(tf_target, threads)

enum {
  TF_MEMORY_DEVICE = 0, /* the target's own: plain memory on the CPU */
  TF_MEMORY_PINNED = 1  /* host memory that the device can copy from and to */
};

typedef struct tf_buffer {
  uint32_t size;   /* set by the plugin; `acquire` fills the rest */
  uint32_t filled; /* 1 if an earlier holder filled it; otherwise the contents are undefined */
  void* data;      /* aligned to 256 bytes */
  uint64_t bytes;
} tf_buffer;
#define TF_BUFFER_SIZE TF_SIZE_THROUGH(tf_buffer, bytes)

struct tf_sampling; /* both in generate.h */
struct tf_steering;

/* Lent to one instance, from `create` until its `destroy` returns; the host then takes back whatever is still held.
 * On CUDA the device is already current on the model thread. */
typedef struct tf_device tf_device;
struct tf_device {
  uint32_t size;
  void* host;
  const tf_target* target;
  /* [model] The instance's stream `index` (a cudaStream_t, non-blocking), made on first use. NULL on the CPU. */
  void* (*stream)(const tf_device* self, uint32_t index);
  /* [model] Lends a buffer. One with a `name` is keyed by checkpoint, name, `layout_id` and size, and is shared with
   * any holder of the same key, so it can outlive a build. With a NULL name it is private. */
  tf_status (*acquire)(const tf_device* self, const char* name, const char* layout_id, uint32_t memory, uint64_t bytes,
                       tf_buffer* buffer, tf_error* error);
  /* [model] Says that a named buffer now holds what its key promises. */
  void (*mark_filled)(const tf_device* self, void* data);
  /* [model] No queued work may still use the buffer. */
  void (*release)(const tf_device* self, void* data);
  /* [model] Counts device bytes that the plugin allocates (positive) or frees (negative) by itself. */
  tf_status (*account)(const tf_device* self, int64_t bytes, tf_error* error);
  /* [model] Reports how far loading has come. */
  void (*progress)(const tf_device* self, uint64_t bytes_done, uint64_t bytes_total);
  /* [any] The host's keyed draw (generate.h) from `count` logits in host memory. `position` is the drawn token's own,
   * and `steering` may be NULL. Returns the token, or TF_TOKEN_NON_FINITE if a logit is not finite or the host has no
   * memory to draw in. Appended: check TF_HAS, and that it is not NULL. */
  int32_t (*sample)(const tf_device* self, const float* logits, uint32_t count, const struct tf_sampling* sampling,
                    uint64_t position, const struct tf_steering* steering);
  /* For moving weights to a GPU, which may share its memory with the page cache. `from` and `bytes` are a part of one
   * tensor's data. Both are appended: check TF_HAS, and that they are not NULL. */
  /* [any] As memcpy to host memory, but quicker, since it maps no page. */
  tf_status (*read_weights)(const tf_device* self, const void* from, uint64_t bytes, void* to, tf_error* error);
  /* [any] Lets that part leave the page cache. It stays readable, from the disk: so keep what a swap will read. */
  void (*release_weights)(const tf_device* self, const void* from, uint64_t bytes);
};
#define TF_DEVICE_SIZE TF_SIZE_THROUGH(tf_device, release_weights)

#endif
