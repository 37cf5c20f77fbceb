/* A language plugin whose state is a hash of its tokens, with the one defect that -DDEFECT=NAME chooses. */
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "abi/generate.h"
#include "abi/handover.h"
#include "abi/kernels.h"
#include "abi/plugin.h"
#include "abi/snapshot.h"

#define SPELLED(name) #name
#define NAME_OF(macro) SPELLED(macro)

enum { kVocab = 256, kLanes = 4, kWindowRows = 4 };
static const uint64_t kFormat = 0x62726F6B656E;

struct tf_instance {
  uint64_t state[kLanes];
  uint64_t after_row[kLanes][kWindowRows];
  uint32_t rows[kLanes];
};

static int instances;

static int has(const char* defect) { return strcmp(NAME_OF(DEFECT), defect) == 0; }

static void crash_on(const char* defect) {
  if (has(defect)) raise(SIGKILL); /* leaves no core file */
}

static void hang_on(const char* defect) {
  while (has(defect)) pause();
}

static uint64_t advance(uint64_t state, int32_t token) { return (state + (uint64_t)token + 1) * 0x9E3779B97F4A7C15; }

static float logit(uint64_t state, int32_t token) { return (float)(advance(state, token) >> 56); }

static tf_row_logprobs logprobs_after(uint64_t state, int32_t token) {
  tf_row_logprobs row;
  double total = 0;
  for (int32_t id = 0; id < kVocab; ++id) total += exp(logit(state, id));
  char is_listed[kVocab] = {0};
  for (int i = 0; i < TF_MAX_ALTERNATIVES; ++i) {
    int32_t best = -1;
    for (int32_t id = 0; id < kVocab; ++id) {
      if (!is_listed[id] && (best < 0 || logit(state, id) > logit(state, best))) best = id;
    }
    is_listed[row.tokens[i] = best] = 1;
    row.values[i] = (float)(logit(state, best) - log(total));
  }
  row.chosen = (float)(logit(state, token) - log(total));
  return row;
}

static tf_status plan(const tf_checkpoint* checkpoint, const tf_target* target, const tf_plan_report* report,
                      tf_generate_plan* out, tf_error* error) {
  if (has("writes_past_size")) out->embedding_width = 0;
  if (has("refuses_longer_struct") && out->size > TF_GENERATE_PLAN_SIZE) return TF_BAD_ARGUMENT;
  out->features = TF_GENERATE_DRAWS | TF_GENERATE_PASSES | TF_GENERATE_LOGPROBS;
  out->vocab_size = kVocab;
  out->max_context = out->max_piece_rows = out->max_round_rows = 1024;
  out->max_lanes = kLanes;
  out->max_window_rows = kWindowRows;
  return TF_OK;
}

static tf_status create(const tf_checkpoint* checkpoint, const tf_device* device, const tf_generate_config* config,
                        tf_instance** instance, tf_error* error) {
  if (has("fails_to_create")) return TF_INTERNAL;
  tf_buffer unplanned = {.size = TF_BUFFER_SIZE};
  if (has("outgrows_plan")) device->acquire(device, NULL, NULL, TF_MEMORY_DEVICE, 1 << 20, &unplanned, error);
  *instance = calloc(1, sizeof(**instance));
  ++instances;
  return TF_OK;
}

static void destroy(tf_instance* instance) {
  if (--instances == 0) crash_on("crashes_in_destroy");
  free(instance);
}

static tf_status open_lane(tf_instance* instance, uint32_t lane, tf_error* error) {
  if (!has("keeps_old_state")) instance->state[lane] = 0;
  instance->rows[lane] = 0;
  return TF_OK;
}

static void close_lane(tf_instance* instance, uint32_t lane) {}

static tf_status prompt(tf_instance* instance, const tf_piece* piece, tf_error* error) {
  uint64_t* state = &instance->state[piece->lane];
  for (uint32_t row = 0; row < piece->rows; ++row) {
    *state = advance(*state, piece->tokens[row]);
    if (piece->logprobs == NULL || has("scores_no_piece")) continue;
    const int32_t last = has("ignores_next_token") ? 0 : piece->next_token;
    piece->logprobs[row] = logprobs_after(*state, row + 1 < piece->rows ? piece->tokens[row + 1] : last);
  }
  if (has("feels_cuts") && piece->rows == 1) ++*state;
  return TF_OK;
}

static tf_status submit(tf_instance* instance, const tf_window* const* windows, uint32_t count, tf_error* error) {
  hang_on("hangs_in_round");
  for (uint32_t i = 0; i < count; ++i) {
    const tf_window* window = windows[i];
    uint64_t state = instance->state[window->lane] + (has("feels_other_lanes") ? count - 1 : 0);
    instance->rows[window->lane] = window->rows;
    for (size_t row = 0; row < window->rows; ++row) {
      instance->after_row[window->lane][row] = state = advance(state, window->tokens[row]);
      for (int32_t token = has("skips_a_logit"); token < kVocab; ++token) {
        window->logits[row * kVocab + token] = logit(state, token);
      }
      window->drawn[row] = (int32_t)(state >> 56);
      if (window->logprobs == NULL) continue;
      tf_row_logprobs* scores = &window->logprobs[row];
      *scores = logprobs_after(state, has("scores_wrong_token") ? window->tokens[row] : window->drawn[row]);
      if (has("scores_feel_width") && window->rows > 1) scores->chosen = nextafterf(scores->chosen, 0);
    }
  }
  return TF_OK;
}

static tf_status submit_pass(tf_instance* instance, const tf_piece* const* pieces, uint32_t piece_count,
                             const tf_window* const* windows, uint32_t window_count, tf_error* error) {
  for (uint32_t i = 0; i < piece_count; ++i) prompt(instance, pieces[i], error);
  for (uint32_t i = 0; i < window_count; ++i) {
    if (has("feels_pieces")) instance->state[windows[i]->lane] += piece_count;
    submit(instance, &windows[i], 1, error);
  }
  return TF_OK;
}

static tf_status collect(tf_instance* instance, tf_error* error) { return TF_OK; }

static tf_status keep(tf_instance* instance, uint32_t lane, uint32_t rows, tf_error* error) {
  instance->state[lane] = instance->after_row[lane][(has("keeps_wrong_drafts") ? instance->rows[lane] : rows) - 1];
  return TF_OK;
}

static void describe(tf_instance* instance, tf_snapshot_info* info) {
  info->format_id = info->numerics_id = "broken";
  info->saves_windows = 1;
}

static uint64_t measure(tf_instance* instance, uint32_t position) { return 3 * sizeof(uint64_t); }

static tf_status save(tf_instance* instance, uint32_t lane, const tf_snapshot_bytes* to, tf_error* error) {
  const int misses_window = has("saves_no_window") && instance->rows[lane] > 0;
  const uint64_t words[3] = {kFormat, instance->state[lane] + misses_window, instance->rows[lane]};
  memcpy(to->blocks[0], words, sizeof(words));
  return TF_OK;
}

static tf_status restore(tf_instance* instance, uint32_t lane, uint32_t position, const tf_snapshot_bytes* from,
                         tf_error* error) {
  uint64_t words[3] = {0};
  if (from->bytes != sizeof(words)) {
    crash_on("crashes_on_short_snapshot");
    if (!has("takes_short_snapshot") || from->bytes == 0) return TF_BAD_ARGUMENT;
  }
  memcpy(words, from->blocks[0], from->bytes);
  if (has("restores_before_refusing")) instance->state[lane] = words[1];
  if (words[0] != kFormat && !has("takes_corrupt_snapshot")) return TF_BAD_ARGUMENT;
  if (!has("restores_nothing") || words[2] > 0) instance->state[lane] = words[1];
  return TF_OK;
}

static const char* layout_id(tf_instance* instance) { return "broken"; }

static tf_status hand_over(tf_instance* instance, tf_books_sink sink, void* user, tf_error* error) {
  sink(user, instance, sizeof(*instance));
  return TF_OK;
}

static tf_status take_over(tf_instance* instance, const void* books, uint64_t bytes, tf_error* error) {
  if (!has("takes_nothing_over")) memcpy(instance, books, sizeof(*instance));
  return TF_OK;
}

static const tf_kernel_record* record_at(uint64_t index) { return NULL; }

static tf_status run_contract(const tf_device* device, const tf_contract_options* options, tf_contract_sink sink,
                              void* user, tf_error* error) {
  crash_on("crashes_in_kernel");
  return TF_OK;
}

static tf_generate generate = {TF_GENERATE_SIZE, plan,   create,  destroy, open_lane,  close_lane,
                               prompt,           submit, collect, keep,    submit_pass};
static const tf_snapshot snapshot = {TF_SNAPSHOT_SIZE, describe, measure, save, restore};
static const tf_handover handover = {TF_HANDOVER_SIZE, layout_id, hand_over, take_over};
static const tf_kernels kernels = {TF_KERNELS_SIZE, record_at, NULL, run_contract};

static const void* capability(const char* id) {
  if (strcmp(id, TF_GENERATE) == 0) return &generate;
  if (strcmp(id, TF_SNAPSHOT) == 0) return has("lacks_listed_table") ? NULL : &snapshot;
  if (strcmp(id, TF_HANDOVER) == 0) return &handover;
  if (strcmp(id, TF_KERNELS) == 0) return &kernels;
  return has("ignores_revision") && strncmp(id, TF_GENERATE, strlen("tf.generate")) == 0 ? &generate : NULL;
}

static tf_status serves(const tf_checkpoint* checkpoint, const char* id, tf_error* error) { return TF_OK; }

static void deinit(void) { crash_on("crashes_in_deinit"); }

#ifdef EXTRA_EXPORT
int EXTRA_EXPORT;
#endif

const tf_plugin* tf_plugin_entry(const tf_host* host) {
  static const char* const capabilities[] = {TF_GENERATE, TF_SNAPSHOT, TF_HANDOVER, TF_KERNELS, NULL};
  static tf_plugin plugin = {TF_PLUGIN_SIZE, TF_ABI_VERSION, "Broken", capabilities, capability, serves, deinit};
  crash_on("crashes_at_load");
  hang_on("hangs_at_load");
  if (has("exits_at_load")) _exit(0);
  if (has("prints") && write(STDOUT_FILENO, "hello\n", 6) < 0) return NULL;
  if (has("leaks_descriptor") && open("/dev/null", O_RDONLY) < 0) return NULL;
  if (has("other_version")) plugin.abi_version = TF_ABI_VERSION + 1;
  if (has("short_plugin_table")) plugin.size = TF_SIZE_THROUGH(tf_plugin, description);
  if (has("short_table")) generate.size = TF_SIZE_THROUGH(tf_generate, collect);
  if (has("null_function")) generate.collect = NULL;
  return &plugin;
}
