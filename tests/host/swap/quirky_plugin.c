/* Wraps the plugin that QUIRKY_PLUGIN names. A test gives a copy of this file its quirks by writing their names, each
 * with a dot after it, over the dashes below. A file in the folder QUIRKY_FAULTS, named for a kind of call, has the
 * next such call go wrong in the way that it says. */
#include <dlfcn.h>
#include <signal.h>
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

static void hang(void) {
  fputs("a quirk hangs\n", stderr);
  for (;;) pause();
}

static const char* fault_file(const char* name, char (*path)[4096]) {
  const char* folder = getenv("QUIRKY_FAULTS");
  snprintf(*path, sizeof(*path), "%s/%s", folder != NULL ? folder : "/dev/null", name);
  return *path;
}

static void write_to_illegal_address(void) {
  void (*fault)(void) = NULL;
  *(void**)&fault = dlsym(dlopen(getenv("QUIRKY_ILLEGAL_ADDRESS"), RTLD_NOW), "write_to_illegal_address");
  fault();
}

/* True if the call is to report that the device is lost. */
static int meets_fault(const char* place) {
  char path[4096];
  char fault[16] = "";
  FILE* file = fopen(fault_file(place, &path), "r");
  if (file == NULL) return 0;
  const int is_ours = fgets(fault, sizeof(fault), file) != NULL && unlink(path) == 0;
  fclose(file);
  if (!is_ours) return 0;
  if (strcmp(fault, "abort") == 0) abort();
  if (strcmp(fault, "segv") == 0 && signal(SIGSEGV, SIG_DFL) != SIG_ERR) raise(SIGSEGV);
  if (strcmp(fault, "exit") == 0) _exit(0);
  if (strcmp(fault, "kill") == 0) raise(SIGKILL);
  if (strcmp(fault, "stop") == 0) raise(SIGSTOP);
  if (strcmp(fault, "hang") == 0) hang();
  if (strcmp(fault, "illegal") == 0) write_to_illegal_address();
  return strcmp(fault, "lost") == 0;
}

__attribute__((constructor)) static void at_load(void) {
  if (has("crash.")) abort();
  while (has("hang.")) pause();
}

/* A hog leaves no room for a second build. */
static tf_status created(tf_status status, const tf_device* device, tf_error* error) {
  if (has("dies-creating.")) abort();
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
  if (has("shorter.")) out->max_context /= 2;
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

enum { kPoison = 666, kMostRows = 256 };

static tf_status check_pieces(const tf_piece* const* pieces, uint32_t count, tf_error* error) {
  for (uint32_t i = 0; i < count; ++i) {
    if (has("allergic.") && pieces[i]->tokens[0] == kPoison) abort();
  }
  return count > 0 && meets_fault("prompt") ? refuse(error, TF_DEVICE_FAULT) : TF_OK;
}

/* A swap's probe has the seed 0. */
static tf_status check_windows(const tf_window* const* windows, uint32_t count, tf_error* error) {
  if (count == 0) return TF_OK;
  if (has("fails.")) return refuse(error, TF_INTERNAL);
  if (has("dies-in-round.")) abort();
  if (has("hangs-in-round.")) hang();
  int has_seed = 0;
  for (uint32_t i = 0; i < count; ++i) {
    has_seed |= windows[i]->sampling->seed != 0;
    if (has("allergic.") && windows[i]->sampling->seed == kPoison) abort();
  }
  if (has_seed && has("dies-later.")) abort();
  if (has_seed && has("hangs-later.")) hang();
  char path[4096];
  const int dawdles = has_seed && access(fault_file("dawdle", &path), F_OK) == 0;
  if (dawdles) usleep(50000);
  if (has_seed && !dawdles && has("dies-hurried.")) abort();
  return has("loses-device.") || meets_fault("round") ? refuse(error, TF_DEVICE_FAULT) : TF_OK;
}

/* A build with other bits reads each row of a window as a neighbouring token. The copies last until the next round. */
static const tf_window* const* as_read(const tf_window* const* windows, uint32_t count) {
  static _Thread_local tf_window copies[kMostRows];
  static _Thread_local const tf_window* pointers[kMostRows];
  static _Thread_local int32_t tokens[kMostRows];
  if (!has("other-bits.")) return windows;
  int32_t* next = tokens;
  for (uint32_t i = 0; i < count; ++i) {
    copies[i] = *windows[i];
    copies[i].tokens = next;
    pointers[i] = &copies[i];
    for (uint32_t row = 0; row < windows[i]->rows; ++row) *next++ = windows[i]->tokens[row] ^ 1;
  }
  return pointers;
}

static tf_status prompt(tf_instance* instance, const tf_piece* piece, tf_error* error) {
  if (has("slow.")) usleep(20000);
  const tf_status status = check_pieces(&piece, 1, error);
  return status != TF_OK ? status : INNER(tf_generate, TF_GENERATE)->prompt(instance, piece, error);
}

static tf_status submit(tf_instance* instance, const tf_window* const* windows, uint32_t count, tf_error* error) {
  const tf_status status = check_windows(windows, count, error);
  if (status != TF_OK) return status;
  return INNER(tf_generate, TF_GENERATE)->submit(instance, as_read(windows, count), count, error);
}

static tf_status submit_pass(tf_instance* instance, const tf_piece* const* pieces, uint32_t piece_count,
                             const tf_window* const* windows, uint32_t window_count, tf_error* error) {
  if (has("slow.")) usleep(20000);
  tf_status status = check_pieces(pieces, piece_count, error);
  if (status == TF_OK) status = check_windows(windows, window_count, error);
  if (status != TF_OK) return status;
  return INNER(tf_generate, TF_GENERATE)
      ->submit_pass(instance, pieces, piece_count, as_read(windows, window_count), window_count, error);
}

static tf_status save(tf_instance* instance, uint32_t lane, const tf_snapshot_bytes* to, tf_error* error) {
  if (meets_fault("snapshot")) return refuse(error, TF_DEVICE_FAULT);
  return INNER(tf_snapshot, TF_SNAPSHOT)->save(instance, lane, to, error);
}

static void describe(tf_instance* instance, tf_snapshot_info* info) {
  INNER(tf_snapshot, TF_SNAPSHOT)->describe(instance, info);
  if (has("pinned.")) info->numerics_pinned = 1;
  if (has("pieces-only.")) info->saves_windows = 0;
}

static tf_status restore(tf_instance* instance, uint32_t lane, uint32_t position, const tf_snapshot_bytes* from,
                         tf_error* error) {
  if (meets_fault("snapshot")) return refuse(error, TF_DEVICE_FAULT);
  if (has("no-restore.")) return refuse(error, TF_BAD_ARGUMENT);
  return INNER(tf_snapshot, TF_SNAPSHOT)->restore(instance, lane, position, from, error);
}

static tf_status take_over(tf_instance* instance, const void* books, uint64_t bytes, tf_error* error) {
  if (meets_fault("swap")) return refuse(error, TF_DEVICE_FAULT);
  return INNER(tf_handover, TF_HANDOVER)->take_over(instance, books, has("torn-books.") ? bytes / 2 : bytes, error);
}

static tf_status create_tower(const tf_checkpoint* checkpoint, const tf_device* device, tf_instance** instance,
                              tf_error* error) {
  return created(INNER(tf_vision, TF_VISION)->create(checkpoint, device, instance, error), device, error);
}

static tf_status step(tf_instance* instance, uint32_t* done, tf_error* error) {
  if (meets_fault("step")) return refuse(error, TF_DEVICE_FAULT);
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
  if (meets_fault("step")) return refuse(error, TF_DEVICE_FAULT);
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
  snapshot.save = save;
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
