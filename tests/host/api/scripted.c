/* A language plugin that says what a test tells it to. Each reply is the token ids in the file that TF_SCRIPT names,
 * and then the end of the turn; -1 makes the model fail. It takes any checkpoint with the bundled model's tokenizer,
 * and declares the tool dialect in TF_SCRIPT_DIALECT, with the marks in TF_SCRIPT_OPEN and TF_SCRIPT_CLOSE. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi/generate.h"
#include "abi/plugin.h"
#include "abi/snapshot.h"

enum { kVocab = 4096, kLanes = 4, kEndOfTurn = 11 };

struct tf_instance {
  FILE* scripts[kLanes]; /* opened for a lane's first window */
};

static tf_status plan(const tf_checkpoint* checkpoint, const tf_target* target, const tf_plan_report* report,
                      tf_generate_plan* out, tf_error* error) {
  const char* dialect = getenv("TF_SCRIPT_DIALECT");
  report->property(report, TF_PROPERTY_REASONING_OPEN, "<think>");
  report->property(report, TF_PROPERTY_REASONING_CLOSE, "</think>");
  if (dialect != NULL) report->property(report, TF_PROPERTY_TOOL_DIALECT, dialect);
  report->property(report, TF_PROPERTY_TOOL_OPEN, getenv("TF_SCRIPT_OPEN"));
  report->property(report, TF_PROPERTY_TOOL_CLOSE, getenv("TF_SCRIPT_CLOSE"));
  out->vocab_size = kVocab;
  out->max_context = 1 << 18;
  out->max_lanes = kLanes;
  out->max_round_rows = kLanes;
  out->max_window_rows = 1;
  out->max_piece_rows = 1024;
  return TF_OK;
}

static tf_status create(const tf_checkpoint* checkpoint, const tf_device* device, const tf_generate_config* config,
                        tf_instance** instance, tf_error* error) {
  *instance = calloc(1, sizeof(**instance));
  return *instance != NULL ? TF_OK : TF_OUT_OF_MEMORY;
}

static tf_status open_lane(tf_instance* instance, uint32_t lane, tf_error* error) { return TF_OK; }

static void close_lane(tf_instance* instance, uint32_t lane) {
  if (instance->scripts[lane] != NULL) fclose(instance->scripts[lane]);
  instance->scripts[lane] = NULL;
}

static void destroy(tf_instance* instance) {
  for (uint32_t lane = 0; lane < kLanes; ++lane) close_lane(instance, lane);
  free(instance);
}

static tf_status prompt(tf_instance* instance, const tf_piece* piece, tf_error* error) { return TF_OK; }

static int32_t next_token(FILE** script) {
  const char* path = getenv("TF_SCRIPT");
  if (*script == NULL && path != NULL) *script = fopen(path, "rb");
  int32_t token = 0;
  return *script != NULL && fread(&token, sizeof(token), 1, *script) == 1 ? token : kEndOfTurn;
}

static tf_status submit(tf_instance* instance, const tf_window* const* windows, uint32_t count, tf_error* error) {
  for (uint32_t i = 0; i < count; ++i) {
    const int32_t token = next_token(&instance->scripts[windows[i]->lane]);
    float* logits = windows[i]->logits;
    if (logits == NULL) continue;
    memset(logits, 0, kVocab * sizeof(float));
    logits[token < 0 ? 0 : token] = token < 0 ? NAN : 40;
  }
  return TF_OK;
}

static tf_status collect(tf_instance* instance, tf_error* error) { return TF_OK; }

static tf_status keep(tf_instance* instance, uint32_t lane, uint32_t rows, tf_error* error) { return TF_OK; }

/* A prompt leaves no state, but the host's cache must have something to keep. */
static void describe(tf_instance* instance, tf_snapshot_info* info) { info->format_id = info->numerics_id = "none"; }

static uint64_t measure(tf_instance* instance, uint32_t position) { return 1; }

static tf_status save(tf_instance* instance, uint32_t lane, const tf_snapshot_bytes* to, tf_error* error) {
  memset(to->blocks[0], 0, 1);
  return TF_OK;
}

static tf_status restore(tf_instance* instance, uint32_t lane, uint32_t position, const tf_snapshot_bytes* from,
                         tf_error* error) {
  return TF_OK;
}

static const void* capability(const char* id) {
  static const tf_generate generate = {.size = TF_GENERATE_SIZE,
                                       .plan = plan,
                                       .create = create,
                                       .destroy = destroy,
                                       .open_lane = open_lane,
                                       .close_lane = close_lane,
                                       .prompt = prompt,
                                       .submit = submit,
                                       .collect = collect,
                                       .keep = keep};
  static const tf_snapshot snapshot = {TF_SNAPSHOT_SIZE, describe, measure, save, restore};
  if (strcmp(id, TF_SNAPSHOT) == 0) return &snapshot;
  return strcmp(id, TF_GENERATE) == 0 ? &generate : NULL;
}

static tf_status serves(const tf_checkpoint* checkpoint, const char* id, tf_error* error) {
  return capability(id) != NULL ? TF_OK : TF_NOT_SERVED;
}

const tf_plugin* tf_plugin_entry(const tf_host* host) {
  static const char* const capabilities[] = {TF_GENERATE, TF_SNAPSHOT, NULL};
  static const tf_plugin plugin = {
      TF_PLUGIN_SIZE, TF_ABI_VERSION, "Follows a script", capabilities, capability, serves, NULL};
  return &plugin;
}
