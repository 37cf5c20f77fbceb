/* tf.draft/1: a drafter inside a tf.generate/1 instance.
 *
 * The drafter follows every piece and window by itself, so the host asks for proposals only when it wants some.
 * Proposals change speed alone: the host accepts one only if it equals the model's own draw, and an instance gives the
 * same logits with a drafter as without.
 */
#ifndef TF_ABI_DRAFT_H
#define TF_ABI_DRAFT_H

#include "generate.h"

#define TF_DRAFT "tf.draft/1"

/* A key for tf_plan_report.property, in tf.generate/1's plan: the hub id of the drafter made for this checkpoint. */
#define TF_PROPERTY_COMPANION_DRAFTER "drafter.companion"
/* In this capability's plan: what to call the drafter ("MTP"). */
#define TF_PROPERTY_DRAFTER "drafter"

/* The request and its arrays are the host's. */
typedef struct tf_proposal {
  uint32_t size;
  uint32_t lane;
  int32_t pending; /* the token that will start the lane's next window */
  /* From 1 to max_depth. The lane may be given rows for `pending` and this many more: the host counts their pages. */
  uint32_t depth;
  const tf_sampling* sampling;
  int32_t* drafts; /* out, [depth]: always valid token ids */
} tf_proposal;
#define TF_PROPOSAL_SIZE TF_SIZE_THROUGH(tf_proposal, drafts)

/* `drafter` is a second checkpoint, or NULL for the drafter inside the model's own. */
typedef struct tf_draft {
  uint32_t size;
  /* [any] As tf.generate/1's, for the model and the drafter together; tensors of both are reported. TF_NOT_SERVED, and
   * why, if there is no such drafter. */
  tf_status (*plan)(const tf_checkpoint* checkpoint, const tf_checkpoint* drafter, const tf_target* target,
                    const tf_plan_report* report, tf_generate_plan* plan, uint32_t* max_depth, tf_error* error);
  /* [model] Takes the place of tf.generate/1's `create`. */
  tf_status (*create)(const tf_checkpoint* checkpoint, const tf_checkpoint* drafter, const tf_device* device,
                      const tf_generate_config* config, tf_instance** instance, tf_error* error);
  /* [model] Drafts for several lanes in one batch, at most once each, and returns when done. Each lane must be ready
   * for a window, at a position above 0. */
  tf_status (*propose)(tf_instance* instance, const tf_proposal* const* proposals, uint32_t count, tf_error* error);
} tf_draft;
#define TF_DRAFT_SIZE TF_SIZE_THROUGH(tf_draft, propose)

#endif
