/* A thin adapter over a library that has its own loader and allocations, and returns logits. It takes only the
 * checkpoint's path from the host, and reports the bytes that the library holds. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi/generate.h"
#include "abi/plugin.h"
#include "ngram/ngram.h"

enum { kMaxLanes = 16, kMaxContext = 65536 };

struct tf_instance {
  ngram_model* model;
  uint32_t context;
  ngram_sequence* sequences[kMaxLanes];
  size_t window_starts[kMaxLanes];
};

static tf_status fail(tf_error* error, tf_status status, const char* message) {
  snprintf(error->message, sizeof(error->message), "%s", message);
  return status;
}

static tf_status plan(const tf_checkpoint* checkpoint, const tf_target* target, const tf_plan_report* report,
                      tf_generate_plan* out, tf_error* error) {
  if (strcmp(target->name, "cpu") != 0) return fail(error, TF_UNSUPPORTED, "the library runs on the CPU only");
  report->property(report, TF_PROPERTY_FAMILY, "n-gram");
  out->vocab_size = NGRAM_VOCAB;
  out->max_context = kMaxContext;
  out->max_lanes = kMaxLanes;
  out->max_round_rows = 64;
  out->max_window_rows = 4;
  out->max_piece_rows = 512;
  out->weight_bytes = strlen(checkpoint->document(checkpoint, "text.txt"));
  out->token_bytes = 1;
  return TF_OK;
}

/* The host stops counting an instance's bytes when it is destroyed. */
static void destroy(tf_instance* instance) {
  for (uint32_t lane = 0; lane < kMaxLanes; ++lane) ngram_end(instance->sequences[lane]);
  ngram_free(instance->model);
  free(instance);
}

static tf_status create(const tf_checkpoint* checkpoint, const tf_device* device, const tf_generate_config* config,
                        tf_instance** out, tf_error* error) {
  tf_instance* instance = calloc(1, sizeof(*instance));
  if (instance == NULL) return fail(error, TF_OUT_OF_MEMORY, "out of memory");
  instance->context = config->context;
  instance->model = ngram_load(checkpoint->path);
  const tf_status status =
      instance->model == NULL
          ? fail(error, TF_BAD_CHECKPOINT, strerror(errno))
          : device->account(device, (int64_t)(ngram_bytes(instance->model) + config->pool_tokens), error);
  if (status == TF_OK) {
    *out = instance;
  } else {
    destroy(instance);
  }
  return status;
}

static tf_status open_lane(tf_instance* instance, uint32_t lane, tf_error* error) {
  instance->sequences[lane] = ngram_start(instance->context);
  return instance->sequences[lane] != NULL ? TF_OK : fail(error, TF_OUT_OF_MEMORY, "out of memory");
}

static void close_lane(tf_instance* instance, uint32_t lane) {
  ngram_end(instance->sequences[lane]);
  instance->sequences[lane] = NULL;
}

/* logits: NULL, or [rows, NGRAM_VOCAB]. */
static tf_status feed(tf_instance* instance, uint32_t lane, const int32_t* tokens, uint32_t rows, float* logits,
                      tf_error* error) {
  ngram_sequence* sequence = instance->sequences[lane];
  for (size_t row = 0; row < rows; ++row) {
    if (!ngram_append(sequence, (uint8_t)tokens[row])) return fail(error, TF_INTERNAL, "the sequence is full");
    if (logits != NULL) ngram_predict(instance->model, sequence, logits + row * NGRAM_VOCAB);
  }
  return TF_OK;
}

static tf_status prompt(tf_instance* instance, const tf_piece* piece, tf_error* error) {
  return feed(instance, piece->lane, piece->tokens, piece->rows, NULL, error);
}

/* The library is synchronous, which leaves `collect` nothing to wait for. */
static tf_status submit(tf_instance* instance, const tf_window* const* windows, uint32_t count, tf_error* error) {
  tf_status status = TF_OK;
  for (uint32_t i = 0; i < count && status == TF_OK; ++i) {
    const tf_window* window = windows[i];
    instance->window_starts[window->lane] = ngram_length(instance->sequences[window->lane]);
    status = feed(instance, window->lane, window->tokens, window->rows, window->logits, error);
  }
  return status;
}

static tf_status collect(tf_instance* instance, tf_error* error) { return TF_OK; }

static tf_status keep(tf_instance* instance, uint32_t lane, uint32_t rows, tf_error* error) {
  ngram_truncate(instance->sequences[lane], instance->window_starts[lane] + rows);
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
  return strcmp(id, TF_GENERATE) == 0 ? &generate : NULL;
}

static tf_status serves(const tf_checkpoint* checkpoint, const char* id, tf_error* error) {
  if (capability(id) != NULL && checkpoint->document(checkpoint, "text.txt") != NULL) return TF_OK;
  return fail(error, TF_NOT_SERVED, "it only generates, and from a text.txt beside the weights");
}

const tf_plugin* tf_plugin_entry(const tf_host* host) {
  static const char* const capabilities[] = {TF_GENERATE, NULL};
  static const tf_plugin plugin = {TF_PLUGIN_SIZE,
                                   TF_ABI_VERSION,
                                   "Continues a text: an adapter over libngram",
                                   capabilities,
                                   capability,
                                   serves,
                                   NULL};
  return &plugin;
}
