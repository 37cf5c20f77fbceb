/* tf.generate/1: a language model.
 *
 * A lane holds one stream's state. Its life is
 *
 *     open_lane, any number of prompt pieces, any number of (submit, collect, keep), close_lane
 *
 * Pieces read all of a prompt but its last token, in prompt arithmetic, and draw nothing. That token and all later
 * ones go through windows, in decode arithmetic; a plain step is a window of one row. Within each arithmetic a row's
 * bits must depend only on its own lane's tokens and its position: not on how the prompt was cut, the window's width,
 * the lane's number or the other lanes.
 */
#ifndef TF_ABI_GENERATE_H
#define TF_ABI_GENERATE_H

#include "base.h"
#include "checkpoint.h"
#include "device.h"
#include "plan.h"

#define TF_GENERATE "tf.generate/1"

/* Keys for tf_plan_report.property; all optional. */
#define TF_PROPERTY_FAMILY "family"
#define TF_PROPERTY_REASONING_OPEN "reasoning.open"   /* the token that starts reasoning: "<think>" */
#define TF_PROPERTY_REASONING_CLOSE "reasoning.close" /* and the one that ends it */
#define TF_PROPERTY_TOOL_DIALECT "tools.dialect"      /* "xml" or "json", and no other; without it, tools are refused */
#define TF_PROPERTY_TOOL_OPEN "tools.open"            /* the token that starts a call; by default "<tool_call>" */
#define TF_PROPERTY_TOOL_CLOSE "tools.close"          /* and the one that ends it; by default "</tool_call>" */

enum {
  TF_GENERATE_DRAWS = 1,      /* the plugin fills tf_window.drawn; without it the host asks for logits and draws */
  TF_GENERATE_EMBEDDINGS = 2, /* it reads tf_piece.embeddings */
  TF_GENERATE_STEERS = 4,     /* its draws obey tf_window.steering; without it the host draws for steered lanes */
  TF_GENERATE_PASSES = 8,     /* it has submit_pass, and reads tf_generate_config.pass_rows */
  TF_GENERATE_LOGPROBS = 16   /* it fills tf_piece.logprobs, and under TF_GENERATE_DRAWS tf_window.logprobs */
};

/* Zeroed by the host, filled by `plan`. */
typedef struct tf_generate_plan {
  uint32_t size;
  uint32_t features;
  uint32_t vocab_size;
  uint32_t max_context;
  uint32_t max_lanes;
  uint32_t max_round_rows;
  uint32_t max_window_rows;
  uint32_t max_piece_rows;
  /* Lanes share one pool of KV pages of this many tokens. A lane holds whole pages for every row it was ever given,
   * kept or not, until it closes, and the host never asks for more than the pool has. 0: each lane has room for
   * the whole context. */
  uint32_t page_tokens;
  /* Device memory: weight_bytes + workspace_bytes + lanes * lane_bytes + pool_tokens * token_bytes. */
  uint64_t weight_bytes;
  uint64_t workspace_bytes;
  uint64_t lane_bytes;
  uint64_t token_bytes;
  uint32_t embedding_width; /* under TF_GENERATE_EMBEDDINGS */
  /* Under TF_GENERATE_PASSES: the most that config.pass_rows may be, and the workspace that each of those rows takes
   * beyond the first max_piece_rows. */
  uint32_t max_pass_rows;
  uint64_t pass_row_bytes;
} tf_generate_plan;
#define TF_GENERATE_PLAN_SIZE TF_SIZE_THROUGH(tf_generate_plan, pass_row_bytes)

typedef struct tf_generate_config {
  uint32_t size;
  uint32_t lanes;
  uint32_t context;     /* no lane passes this many tokens */
  uint64_t pool_tokens; /* whole pages, enough for one full context; lanes * context where there are no pages */
  /* The most rows that a piece, or all the pieces of a pass, may have: a multiple of max_piece_rows. 0 means that. */
  uint32_t pass_rows;
} tf_generate_config;
#define TF_GENERATE_CONFIG_SIZE TF_SIZE_THROUGH(tf_generate_config, pass_rows)

#define TF_MAX_ALTERNATIVES 20

/* The model's own distribution after one row, before temperature, cuts and steering. */
typedef struct tf_row_logprobs {
  float chosen;                        /* of the token that follows the row; NaN if a logit is not finite */
  int32_t tokens[TF_MAX_ALTERNATIVES]; /* the likeliest first, ties to the lower id; -1 past the vocabulary's size */
  float values[TF_MAX_ALTERNATIVES];
} tf_row_logprobs;

typedef struct tf_piece {
  uint32_t size;
  uint32_t lane;
  uint32_t rows;
  const int32_t* tokens; /* [rows] */
  /* NULL, or [rows]: for each row NULL, or bf16 [embedding_width] in host memory to use in place of its token's. */
  const uint16_t* const* embeddings;
  tf_row_logprobs* logprobs; /* out, [rows]; NULL when not wanted. They are in prompt arithmetic, and as exact */
  int32_t next_token;        /* for those: the token that follows the last row */
} tf_piece;
#define TF_PIECE_SIZE TF_SIZE_THROUGH(tf_piece, next_token)

/* A keyed draw has no state. Candidates are ordered by logit, ties to the lower id, and cut by top_k, then by top_p
 * (over what top_k left, through the token that reaches it), then by min_p, all after dividing by the temperature.
 * The token is the kept candidate with the largest logit / temperature - ln(-ln u), where, wrapping at 64 bits,
 *
 *     key = mix(mix(mix(seed + 0x9E3779B97F4A7C15) ^ (position * 0xD1B54A32D192ED03)) ^ id)
 *     u   = (floor(key / 2^11) + 1/2) / 2^53
 *
 * `mix` is splitmix64's finaliser and `position` is the drawn token's own: the row's position plus one. */
typedef struct tf_sampling {
  uint32_t size;
  uint32_t top_k;    /* 0: off */
  float temperature; /* 0: take the first candidate */
  float top_p;       /* 1: off */
  float min_p;       /* 0: off */
  uint64_t seed;
} tf_sampling;
#define TF_SAMPLING_SIZE TF_SIZE_THROUGH(tf_sampling, seed)

/* Changes to one row's logits, in fp32, that only its draw sees. A listed token's logit x becomes
 * (x > 0 ? x / penalty : x * penalty) + bias, each step rounded. A token outside the mask is no candidate. */
typedef struct tf_steering {
  uint32_t size;
  uint32_t count;
  const int32_t* tokens;  /* [count], each at most once */
  const float* penalties; /* [count], above 0 */
  const float* biases;    /* [count], finite */
  const uint32_t* mask;   /* NULL, or [ceil(vocab_size / 32)]: bit id % 32 of word id / 32 allows id. Never empty */
} tf_steering;
#define TF_STEERING_SIZE TF_SIZE_THROUGH(tf_steering, mask)

#define TF_TOKEN_NON_FINITE (-1) /* drawn for a row with a NaN or infinite logit */

/* The window and its arrays are the host's, and stay valid from `submit` until `collect` returns. */
typedef struct tf_window {
  uint32_t size;
  uint32_t lane;
  uint32_t rows;
  const int32_t* tokens; /* [rows]: the pending token, then drafts */
  const tf_sampling* sampling;
  int32_t* drawn;                     /* out, [rows]; written only under TF_GENERATE_DRAWS */
  float* logits;                      /* out, [rows, vocab_size]; NULL when not wanted */
  const tf_steering* const* steering; /* NULL, or [rows] with NULL for a plain row; under TF_GENERATE_STEERS */
  tf_row_logprobs* logprobs;          /* out, [rows], of the drawn tokens; NULL when not wanted */
} tf_window;
#define TF_WINDOW_SIZE TF_SIZE_THROUGH(tf_window, logprobs)

typedef struct tf_generate {
  uint32_t size;
  /* [any] From the checkpoint's headers alone. Refuses a missing or mis-shaped tensor, or a missing kernel, by name. */
  tf_status (*plan)(const tf_checkpoint* checkpoint, const tf_target* target, const tf_plan_report* report,
                    tf_generate_plan* plan, tf_error* error);
  /* [model] Loads the weights. The instance is the caller's until `destroy`; on failure there is none. */
  tf_status (*create)(const tf_checkpoint* checkpoint, const tf_device* device, const tf_generate_config* config,
                      tf_instance** instance, tf_error* error);
  /* [model] Legal in any state. Waits for queued work. */
  void (*destroy)(tf_instance* instance);
  /* [model] Starts a closed lane, below config.lanes, at position 0. */
  tf_status (*open_lane)(tf_instance* instance, uint32_t lane, tf_error* error);
  /* [model] Gives its pages back. Legal at any time but between `submit` and `collect`. */
  void (*close_lane)(tf_instance* instance, uint32_t lane);
  /* [model] Appends a piece to a lane that has had no window yet, and returns when it is read. */
  tf_status (*prompt)(tf_instance* instance, const tf_piece* piece, tf_error* error);
  /* [model] Starts one round, at most one window a lane. Only `collect` may follow. */
  tf_status (*submit)(tf_instance* instance, const tf_window* const* windows, uint32_t count, tf_error* error);
  /* [model] Waits for the round or the pass; its outputs are then filled. */
  tf_status (*collect)(tf_instance* instance, tf_error* error);
  /* [model] Keeps the first `rows` (at least 1) of the lane's last window and forgets the others. Due before the
   * lane's next window. */
  tf_status (*keep)(tf_instance* instance, uint32_t lane, uint32_t rows, tf_error* error);
  /* [model] Under TF_GENERATE_PASSES. Starts one pass over any mix of pieces and windows, at most one of either a lane,
   * as `prompt` and `submit` would take them. Only `collect` may follow, and all stays valid until it returns. */
  tf_status (*submit_pass)(tf_instance* instance, const tf_piece* const* pieces, uint32_t piece_count,
                           const tf_window* const* windows, uint32_t window_count, tf_error* error);
} tf_generate;
#define TF_GENERATE_SIZE TF_SIZE_THROUGH(tf_generate, submit_pass)

#endif
