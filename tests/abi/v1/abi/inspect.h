/* tf.inspect/1: optional windows into an instance, for benchmarks and for checking it against a reference. */
#ifndef TF_ABI_INSPECT_H
#define TF_ABI_INSPECT_H

#include "base.h"
#include "checkpoint.h"

#define TF_INSPECT "tf.inspect/1"

/* Both run on the model thread, and borrow their arguments for the call. */
typedef void (*tf_counter_sink)(void* user, const char* name, double value);
typedef void (*tf_trace_sink)(void* user, const tf_tensor* values);

typedef struct tf_inspect {
  uint32_t size;
  /* [model] Reports running totals since `create`. Cheap; not between `submit` and `collect`. */
  void (*counters)(tf_instance* instance, tf_counter_sink sink, void* user);
  /* [model] Until called again with a NULL sink, every piece and round reports its intermediate values, in host
   * memory, one row per input row. Results keep their bits; speed is lost. */
  void (*trace)(tf_instance* instance, tf_trace_sink sink, void* user);
} tf_inspect;
#define TF_INSPECT_SIZE TF_SIZE_THROUGH(tf_inspect, trace)

#endif
