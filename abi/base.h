/* Conventions of the whole tf-host plugin ABI.
 *
 * - Every struct starts with `size` and only grows at its end. The side that makes a struct sets `size` to the
 *   struct's TF_*_SIZE; the other side touches a later field only if TF_HAS says it is there. Structs travel by
 *   pointer and lists of them as arrays of pointers, so growth never moves anything.
 * - Strings are NUL-terminated UTF-8. A pointer argument is borrowed for the call unless its comment says otherwise.
 * - No exception, C++ type or CUDA type crosses.
 * - Threads: [any] may be called from any thread, concurrently. [model] calls for one instance never overlap and all
 *   come from the thread that created it.
 */
#ifndef TF_ABI_BASE_H
#define TF_ABI_BASE_H

#include <stddef.h>
#include <stdint.h>

#define TF_ABI_VERSION 1 /* frozen: the headers only gain */

/* To the end of a field, so that padding cannot hide a missing one. NOLINTNEXTLINE(bugprone-sizeof-expression) */
#define TF_SIZE_THROUGH(type, field) ((uint32_t)(offsetof(type, field) + sizeof(((type*)0)->field)))
#define TF_HAS(pointer, type, field) ((pointer)->size >= TF_SIZE_THROUGH(type, field))

typedef int32_t tf_status; /* one that the caller does not know counts as TF_INTERNAL */
enum {
  TF_OK = 0,
  TF_NOT_SERVED = 1,     /* the checkpoint is someone else's */
  TF_BAD_CHECKPOINT = 2, /* a missing or mis-shaped tensor, a bad config */
  TF_UNSUPPORTED = 3,    /* an unknown format, a missing kernel */
  TF_BAD_ARGUMENT = 4,   /* the call was refused and changed nothing */
  TF_OUT_OF_MEMORY = 5,
  TF_DEVICE_FAULT = 6, /* the instance is lost; only `destroy` may follow */
  TF_INTERNAL = 7
};

/* The caller's, and never NULL, so that no message outlives the library that wrote it. Filled unless TF_OK. */
typedef struct tf_error {
  uint32_t size;
  char message[1020];
} tf_error;
#define TF_ERROR_SIZE TF_SIZE_THROUGH(tf_error, message)

/* A loaded model; defined by the plugin. */
typedef struct tf_instance tf_instance;

#endif
