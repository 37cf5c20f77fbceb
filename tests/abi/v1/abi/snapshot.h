/* tf.snapshot/1: a lane's state as bytes, on a tf.generate/1 instance. It includes the drafter's state.
 *
 * A snapshot is only taken of a lane that has had pieces alone, unless `saves_windows` is set. Restoring it and going
 * on gives the same bits as never having stopped, in any lane of any instance that has the same checkpoints,
 * `format_id` and `numerics_id`. A swap also restores it into a build with another `numerics_id`.
 */
#ifndef TF_ABI_SNAPSHOT_H
#define TF_ABI_SNAPSHOT_H

#include "base.h"

#define TF_SNAPSHOT "tf.snapshot/1"

/* Zeroed by the host. The strings are the instance's, valid until it is destroyed. */
typedef struct tf_snapshot_info {
  uint32_t size;
  /* 0 or 1: how many tokens past its position a state has already read. They join its key, and the host lets the
   * plugin read that far past the end of tf_piece.tokens. */
  uint32_t snap_lookahead;
  const char* format_id;   /* changes whenever the bytes' layout does */
  const char* numerics_id; /* changes whenever a row's bits may; the host adds the build id unless it is pinned */
  uint32_t numerics_pinned;
  /* 1: a lane that has had windows can be saved too, if its last `keep` was of one row. Only windows follow the
   * restoring of such a state. */
  uint32_t saves_windows;
} tf_snapshot_info;
#define TF_SNAPSHOT_INFO_SIZE TF_SIZE_THROUGH(tf_snapshot_info, saves_windows)

/* The host's memory for one snapshot, in equal blocks so that a cache never fragments. All blocks are in host memory
 * or all in the instance's device memory. */
typedef struct tf_snapshot_bytes {
  uint32_t size;
  uint32_t on_device;
  uint64_t bytes;
  uint64_t block_bytes;
  void* const* blocks; /* [ceil(bytes / block_bytes)] */
} tf_snapshot_bytes;
#define TF_SNAPSHOT_BYTES_SIZE TF_SIZE_THROUGH(tf_snapshot_bytes, blocks)

/* None of these may be called between `submit` and `collect`. */
typedef struct tf_snapshot {
  uint32_t size;
  /* [model] */
  void (*describe)(tf_instance* instance, tf_snapshot_info* info);
  /* [model] The size of a state at that position. */
  uint64_t (*measure)(tf_instance* instance, uint32_t position);
  /* [model] Writes the lane's state, exactly `measure` bytes, and returns when they are there. */
  tf_status (*save)(tf_instance* instance, uint32_t lane, const tf_snapshot_bytes* to, tf_error* error);
  /* [model] Brings a lane that was just opened to `position`, taking pages as pieces would have. Bytes of another
   * size or format are TF_BAD_ARGUMENT, and leave the lane at position 0. */
  tf_status (*restore)(tf_instance* instance, uint32_t lane, uint32_t position, const tf_snapshot_bytes* from,
                       tf_error* error);
} tf_snapshot;
#define TF_SNAPSHOT_SIZE TF_SIZE_THROUGH(tf_snapshot, restore)

#endif
