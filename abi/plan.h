/* What a plugin tells the host about a checkpoint before any device opens. */
#ifndef TF_ABI_PLAN_H
#define TF_ABI_PLAN_H

#include "base.h"
#include "checkpoint.h"

/* Valid during one `plan` call, on its thread. The host copies every string. */
typedef struct tf_plan_report tf_plan_report;
struct tf_plan_report {
  uint32_t size;
  void* host;
  /* The plugin reads this tensor, as part of a weight in `format` ("NVFP4"). A NULL format means that the tensor is
   * known but is another capability's, or not needed. If a plugin names any tensor, the host refuses a checkpoint
   * whose layers have tensors that `plan` neither named nor looked up, and warns of any others. */
  void (*tensor)(const tf_plan_report* self, const tf_tensor* tensor, const char* format);
  /* `kernel` was chosen for `role` ("prompt linear NVFP4"). Repeats are ignored. */
  void (*kernel)(const tf_plan_report* self, const char* role, const char* kernel);
  /* A named fact. Each capability lists the keys that the host acts on; others are only shown. */
  void (*property)(const tf_plan_report* self, const char* key, const char* value);
};
#define TF_PLAN_REPORT_SIZE TF_SIZE_THROUGH(tf_plan_report, property)

#endif
