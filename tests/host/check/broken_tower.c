/* A tower that sums a picture's bytes in two steps, with the one defect that -DDEFECT=NAME chooses. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "abi/plugin.h"
#include "abi/vision.h"

#define SPELLED(name) #name
#define NAME_OF(macro) SPELLED(macro)

struct tf_instance {
  const tf_media* media;
  const tf_vision_output* output;
  uint32_t steps;
  float sum;
};

static int has(const char* defect) { return strcmp(NAME_OF(DEFECT), defect) == 0; }

static tf_status plan(const tf_checkpoint* checkpoint, const tf_target* target, const tf_plan_report* report,
                      tf_vision_plan* out, tf_error* error) {
  out->features = TF_VISION_EMBEDDING;
  out->row_width = out->summary_width = 1;
  return TF_OK;
}

static tf_status create(const tf_checkpoint* checkpoint, const tf_device* device, tf_instance** instance,
                        tf_error* error) {
  *instance = calloc(1, sizeof(**instance));
  return TF_OK;
}

static void destroy(tf_instance* instance) {
  if (has("crashes_with_job") && instance->steps == 1) raise(SIGKILL);
  free(instance);
}

static tf_status measure(const tf_instance* instance, const tf_media* media, const tf_vision_layout* layout,
                         tf_vision_measure* out, tf_error* error) {
  out->rows = out->grid_width = out->grid_height = 1;
  return TF_OK;
}

static tf_status begin(tf_instance* instance, const tf_media* media, const tf_vision_output* output, tf_error* error) {
  const int keeps_sum = has("keeps_last_job") || (has("keeps_unfinished_job") && instance->steps == 1);
  *instance = (tf_instance){media, output, 0, keeps_sum ? instance->sum : 0};
  return TF_OK;
}

static tf_status step(tf_instance* instance, uint32_t* done, tf_error* error) {
  const size_t half = (size_t)instance->media->width * instance->media->height * 3 / 2;
  for (size_t i = 0; i < half; ++i) instance->sum += (float)instance->media->frames[0][instance->steps * half + i];
  instance->output->summary[0] = instance->sum;
  *done = ++instance->steps == 2;
  return TF_OK;
}

static const void* capability(const char* id) {
  static const tf_vision vision = {TF_VISION_SIZE, plan, create, destroy, measure, begin, step};
  return strcmp(id, TF_VISION) == 0 ? &vision : NULL;
}

static tf_status serves(const tf_checkpoint* checkpoint, const char* id, tf_error* error) { return TF_OK; }

const tf_plugin* tf_plugin_entry(const tf_host* host) {
  static const char* const capabilities[] = {TF_VISION, NULL};
  static const tf_plugin plugin = {TF_PLUGIN_SIZE, TF_ABI_VERSION, "Broken", capabilities, capability, serves, NULL};
  return &plugin;
}
