/* The least that a language plugin can be. Its model is one tensor, which gives each token's successor.
 *
 *     cc -shared -fPIC -I FOLDER_THAT_HOLDS_ABI minimal.c -o minimal.so
 *     tf-host --plugin . --model ../letters
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi/generate.h"
#include "abi/plugin.h"

enum { kVocab = 256 };
static const char kTensor[] = "successor";

/* The next token depends on the last alone, so lanes have no state. */
struct tf_instance {
  const uint8_t* successor; /* [kVocab], in the host's mapping of the checkpoint */
};

static tf_status fail(tf_error* error, tf_status status, const char* message) {
  snprintf(error->message, sizeof(error->message), "%s", message);
  return status;
}

static tf_status plan(const tf_checkpoint* checkpoint, const tf_target* target, const tf_plan_report* report,
                      tf_generate_plan* out, tf_error* error) {
  /* With --target auto the host then asks again, for the CPU. */
  if (strcmp(target->name, "cpu") != 0) return fail(error, TF_UNSUPPORTED, "it runs on the CPU only");
  const tf_tensor* table = checkpoint->find_tensor(checkpoint, kTensor);
  if (table == NULL || strcmp(table->dtype, "U8") != 0 || table->bytes != kVocab) {
    return fail(error, TF_BAD_CHECKPOINT, "the tensor \"successor\" must be U8 [256]");
  }
  report->tensor(report, table, "U8");
  /* Field by field: the struct is the host's, which may be of another release. */
  out->vocab_size = kVocab;
  out->max_context = 65536;
  out->max_lanes = 16;
  out->max_round_rows = 128;
  out->max_window_rows = 8;
  out->max_piece_rows = 1024;
  return TF_OK;
}

static tf_status create(const tf_checkpoint* checkpoint, const tf_device* device, const tf_generate_config* config,
                        tf_instance** instance, tf_error* error) {
  *instance = malloc(sizeof(**instance));
  if (*instance == NULL) return fail(error, TF_OUT_OF_MEMORY, "out of memory");
  (*instance)->successor = checkpoint->find_tensor(checkpoint, kTensor)->data;
  return TF_OK;
}

static void destroy(tf_instance* instance) { free(instance); }

static tf_status open_lane(tf_instance* instance, uint32_t lane, tf_error* error) { return TF_OK; }

static void close_lane(tf_instance* instance, uint32_t lane) {}

static tf_status prompt(tf_instance* instance, const tf_piece* piece, tf_error* error) { return TF_OK; }

/* Writes each row's logits, and leaves the drawing to the host. */
static tf_status submit(tf_instance* instance, const tf_window* const* windows, uint32_t count, tf_error* error) {
  for (uint32_t i = 0; i < count; ++i) {
    const tf_window* window = windows[i];
    for (size_t row = 0; window->logits != NULL && row < window->rows; ++row) {
      float* logits = window->logits + row * kVocab;
      memset(logits, 0, kVocab * sizeof(float));
      logits[instance->successor[window->tokens[row]]] = 20;
    }
  }
  return TF_OK;
}

static tf_status collect(tf_instance* instance, tf_error* error) { return TF_OK; }

static tf_status keep(tf_instance* instance, uint32_t lane, uint32_t rows, tf_error* error) { return TF_OK; }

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
  if (capability(id) != NULL && checkpoint->find_tensor(checkpoint, kTensor) != NULL) return TF_OK;
  return fail(error, TF_NOT_SERVED, "it only generates, and from a tensor named \"successor\"");
}

const tf_plugin* tf_plugin_entry(const tf_host* host) {
  static const char* const capabilities[] = {TF_GENERATE, NULL};
  static const tf_plugin plugin = {TF_PLUGIN_SIZE,
                                   TF_ABI_VERSION,
                                   "Recites the alphabet: the smallest example",
                                   capabilities,
                                   capability,
                                   serves,
                                   NULL};
  return &plugin;
}
