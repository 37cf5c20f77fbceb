/* Wraps the plugin that QUIRKY_PLUGIN names. A test gives a copy of this file its quirks by writing their names, each
 * with a dot after it, over the dashes below. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "abi/draft.h"
#include "abi/handover.h"
#include "abi/latent.h"
#include "abi/plugin.h"
#include "abi/snapshot.h"
#include "abi/vision.h"

static const char* volatile quirks = "quirks:------------------------------------------------";
static const tf_plugin* inner;
static tf_generate generate;
static tf_draft draft;
static tf_snapshot snapshot;
static tf_handover handover;
static tf_vision vision;
static tf_latent latent;

#define INNER(type, id) ((const type*)inner->capability(id))

static int has(const char* quirk) { return strstr(quirks, quirk) != NULL; }

static tf_status refuse(tf_error* error, tf_status status) {
  snprintf(error->message, sizeof(error->message), "a quirk of the build");
  return status;
}

__attribute__((constructor)) static void at_load(void) {
  if (has("crash.")) abort();
  while (has("hang.")) pause();
}

/* A hog leaves no room for a second build. */
static tf_status created(tf_status status, const tf_device* device, tf_error* error) {
  for (int64_t bytes = (int64_t)1 << 50; status == TF_OK && has("hog.") && bytes > 0; bytes /= 2) {
    device->account(device, bytes, error);
  }
  return status;
}

static tf_status plan(const tf_checkpoint* checkpoint, const tf_target* target, const tf_plan_report* report,
                      tf_generate_plan* out, tf_error* error) {
  if (has("dies-planning.")) abort();
  if (has("no-plan.")) return refuse(error, TF_BAD_CHECKPOINT);
  const tf_status status = INNER(tf_generate, TF_GENERATE)->plan(checkpoint, target, report, out, error);
  if (has("slow.")) out->max_piece_rows = out->max_pass_rows = 1;
  if (has("larger-pages.")) out->page_tokens *= 2;
  return status;
}

static tf_status create(const tf_checkpoint* checkpoint, const tf_device* device, const tf_generate_config* config,
                        tf_instance** instance, tf_error* error) {
  tf_generate_config given = *config;
  if (has("slow.")) given.pass_rows = 0; /* the inner plugin's plan has larger pieces */
  return created(INNER(tf_generate, TF_GENERATE)->create(checkpoint, device, &given, instance, error), device, error);
}

static tf_status create_drafted(const tf_checkpoint* checkpoint, const tf_checkpoint* drafter, const tf_device* device,
                                const tf_generate_config* config, tf_instance** instance, tf_error* error) {
  return created(INNER(tf_draft, TF_DRAFT)->create(checkpoint, drafter, device, config, instance, error), device,
                 error);
}

static tf_status open_lane(tf_instance* instance, uint32_t lane, tf_error* error) {
  if (has("few-lanes.") && lane > 1) return refuse(error, TF_INTERNAL);
  return INNER(tf_generate, TF_GENERATE)->open_lane(instance, lane, error);
}

static tf_status prompt(tf_instance* instance, const tf_piece* piece, tf_error* error) {
  if (has("slow.")) usleep(20000);
  return INNER(tf_generate, TF_GENERATE)->prompt(instance, piece, error);
}

static tf_status submit(tf_instance* instance, const tf_window* const* windows, uint32_t count, tf_error* error) {
  if (has("fails.")) return refuse(error, TF_INTERNAL);
  return INNER(tf_generate, TF_GENERATE)->submit(instance, windows, count, error);
}

static tf_status submit_pass(tf_instance* instance, const tf_piece* const* pieces, uint32_t piece_count,
                             const tf_window* const* windows, uint32_t window_count, tf_error* error) {
  if (has("slow.")) usleep(20000);
  if (has("fails.") && window_count > 0) return refuse(error, TF_INTERNAL);
  return INNER(tf_generate, TF_GENERATE)->submit_pass(instance, pieces, piece_count, windows, window_count, error);
}

static void describe(tf_instance* instance, tf_snapshot_info* info) {
  INNER(tf_snapshot, TF_SNAPSHOT)->describe(instance, info);
  if (has("pinned.")) info->numerics_pinned = 1;
  if (has("pieces-only.")) info->saves_windows = 0;
}

static tf_status restore(tf_instance* instance, uint32_t lane, uint32_t position, const tf_snapshot_bytes* from,
                         tf_error* error) {
  if (has("no-restore.")) return refuse(error, TF_BAD_ARGUMENT);
  return INNER(tf_snapshot, TF_SNAPSHOT)->restore(instance, lane, position, from, error);
}

static tf_status take_over(tf_instance* instance, const void* books, uint64_t bytes, tf_error* error) {
  return INNER(tf_handover, TF_HANDOVER)->take_over(instance, books, has("torn-books.") ? bytes / 2 : bytes, error);
}

static tf_status create_tower(const tf_checkpoint* checkpoint, const tf_device* device, tf_instance** instance,
                              tf_error* error) {
  return created(INNER(tf_vision, TF_VISION)->create(checkpoint, device, instance, error), device, error);
}

static tf_status step(tf_instance* instance, uint32_t* done, tf_error* error) {
  if (has("fails.")) return refuse(error, TF_INTERNAL);
  return INNER(tf_vision, TF_VISION)->step(instance, done, error);
}

static tf_status plan_vae(const tf_checkpoint* checkpoint, const tf_target* target, const tf_latent_config* config,
                          const tf_plan_report* report, tf_latent_plan* out, tf_error* error) {
  if (has("dies-planning.")) abort();
  return INNER(tf_latent, TF_LATENT)->plan(checkpoint, target, config, report, out, error);
}

static tf_status create_vae(const tf_checkpoint* checkpoint, const tf_device* device, const tf_latent_config* config,
                            tf_instance** instance, tf_error* error) {
  return created(INNER(tf_latent, TF_LATENT)->create(checkpoint, device, config, instance, error), device, error);
}

static tf_status step_vae(tf_instance* instance, uint32_t* done, tf_error* error) {
  if (has("fails.")) return refuse(error, TF_INTERNAL);
  return INNER(tf_latent, TF_LATENT)->step(instance, done, error);
}

static const void* capability(const char* id) {
  if (inner->capability(id) == NULL) return NULL;
  if (strcmp(id, TF_GENERATE) == 0) return &generate;
  if (strcmp(id, TF_DRAFT) == 0) return &draft;
  if (strcmp(id, TF_SNAPSHOT) == 0) return has("no-snapshots.") ? NULL : &snapshot;
  if (strcmp(id, TF_HANDOVER) == 0) return &handover;
  if (strcmp(id, TF_LATENT) == 0) return &latent;
  return strcmp(id, TF_VISION) == 0 ? &vision : inner->capability(id);
}

static void wrap_language(void) {
  generate = *INNER(tf_generate, TF_GENERATE);
  generate.plan = plan;
  generate.create = create;
  generate.open_lane = open_lane;
  generate.prompt = prompt;
  generate.submit = submit;
  generate.submit_pass = submit_pass;
  draft = *INNER(tf_draft, TF_DRAFT);
  draft.create = create_drafted;
  snapshot = *INNER(tf_snapshot, TF_SNAPSHOT);
  snapshot.describe = describe;
  snapshot.restore = restore;
  handover = *INNER(tf_handover, TF_HANDOVER);
  handover.take_over = take_over;
}

static void wrap_vision(void) {
  vision = *INNER(tf_vision, TF_VISION);
  vision.create = create_tower;
  vision.step = step;
}

static void wrap_latent(void) {
  latent = *INNER(tf_latent, TF_LATENT);
  latent.plan = plan_vae;
  latent.create = create_vae;
  latent.step = step_vae;
}

const tf_plugin* tf_plugin_entry(const tf_host* host) {
  static tf_plugin table;
  if (has("exit.")) exit(0); /* not in at_load, since ThreadSanitizer forbids an exit within dlopen */
  const char* path = getenv("QUIRKY_PLUGIN");
  void* library = path != NULL ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
  if (library == NULL) return NULL;
  const tf_plugin* (*entry)(const tf_host*) = NULL;
  *(void**)&entry = dlsym(library, "tf_plugin_entry");
  inner = entry(host);
  if (inner->capability(TF_GENERATE) != NULL) wrap_language();
  if (inner->capability(TF_VISION) != NULL) wrap_vision();
  if (inner->capability(TF_LATENT) != NULL) wrap_latent();
  table = *inner;
  table.capability = capability;
  if (has("version.")) table.abi_version = 99;
  return &table;
}
