/* The one exported symbol, and the two tables that meet there. */
#ifndef TF_ABI_PLUGIN_H
#define TF_ABI_PLUGIN_H

#include "base.h"
#include "checkpoint.h"

enum { TF_LOG_DEBUG = 0, TF_LOG_INFO = 1, TF_LOG_WARNING = 2, TF_LOG_ERROR = 3 };

/* Valid until the plugin is unloaded. */
typedef struct tf_host tf_host;
struct tf_host {
  uint32_t size;
  uint32_t abi_version;
  void* host;
  /* [any] */
  void (*log)(const tf_host* self, uint32_t level, const char* message);
  /* [any] A further table of the host's, by "name/revision"; NULL when it has none such. */
  const void* (*service)(const tf_host* self, const char* id);
};
#define TF_HOST_SIZE TF_SIZE_THROUGH(tf_host, service)

/* Owned by the plugin, as is all it points to, and valid until it is unloaded. `size` and `abi_version` keep their
 * places in every version: the host reads nothing else of a plugin whose version is not its own. */
typedef struct tf_plugin {
  uint32_t size;
  uint32_t abi_version;
  const char* description;
  const char* const* capabilities; /* ids such as "tf.generate/1", ended by NULL */
  /* [any] The table for an id; NULL for an unknown one. */
  const void* (*capability)(const char* id);
  /* [any] TF_OK if the plugin serves that capability for this checkpoint, else TF_NOT_SERVED and why. Judges by
   * kind alone: faults in a checkpoint of the right kind are for `plan` to name. Touches no device. */
  tf_status (*serves)(const tf_checkpoint* checkpoint, const char* id, tf_error* error);
  /* [any] Optional. The last call, after every instance is destroyed. */
  void (*deinit)(void);
} tf_plugin;
#define TF_PLUGIN_SIZE TF_SIZE_THROUGH(tf_plugin, deinit)

#ifdef __cplusplus
extern "C" {
#endif

/* [any] Called once after loading. Cheap, and touches no device. */
__attribute__((visibility("default"))) const tf_plugin* tf_plugin_entry(const tf_host* host);

#ifdef __cplusplus
}
#endif

#endif
