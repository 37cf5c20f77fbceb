/* tf.handover/1: lanes go from one build to the next in place, on a tf.generate/1 instance.
 *
 * The lanes' state, the drafter's too, lies in buffers whose names start with TF_LANE_BUFFER. The host shares such a
 * buffer only with the instance that is to replace its holder, and creates that one while rounds still run. So an
 * instance must neither read nor write these buffers before its first `open_lane` or `take_over`, nor in `destroy`.
 * Whatever else it knows of its lanes, its books, travels as bytes.
 *
 * The host moves lanes this way only between instances that have the same checkpoints, config and `layout_id`, and
 * hold the very same lane buffers.
 */
#ifndef TF_ABI_HANDOVER_H
#define TF_ABI_HANDOVER_H

#include "base.h"

#define TF_HANDOVER "tf.handover/1"
#define TF_LANE_BUFFER "lanes/"

/* Appends to the books. */
typedef void (*tf_books_sink)(void* user, const void* data, uint64_t bytes);

typedef struct tf_handover {
  uint32_t size;
  /* [model] Changes whenever the layout or the meaning of the lane buffers or of the books does. The instance's, valid
   * until it is destroyed. */
  const char* (*layout_id)(tf_instance* instance);
  /* [model] Writes the books of all lanes, when no `collect` and no `keep` is due, and returns when no queued work
   * uses the lane buffers. It changes nothing: the instance serves on if the swap fails. */
  tf_status (*hand_over)(tf_instance* instance, tf_books_sink sink, void* user, tf_error* error);
  /* [model] Gives an instance that has no open lane those of the books, each where it stood. A failure leaves the
   * lanes closed and the lane buffers as they were. */
  tf_status (*take_over)(tf_instance* instance, const void* books, uint64_t bytes, tf_error* error);
} tf_handover;
#define TF_HANDOVER_SIZE TF_SIZE_THROUGH(tf_handover, take_over)

#endif
