#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "abi/checkpoint.h"
#include "abi/plan.h"
#include "sdk/drafters/lilicorr/node_grid.h"
#include "sdk/model/blocks.h"

namespace tf::sdk {

// weight * x + bias.
struct Affine {
  Matrix weight;
  Vector bias;
};

// Two-tap convolutions along a block of rows, one before a sublayer and one after. The taps depend on the row.
struct BlockConv {
  static constexpr uint32_t kTaps = 2;

  Vector base;        // [2 sides, kTaps, hidden], the row's own tap first
  Matrix projection;  // [2 sides * kTaps * groups of channels, hidden]: added to `base`
};

// Scores paths through a block's candidates. A node is one candidate of one slot.
struct Corrector {
  static constexpr uint32_t kFeatures = 5;

  struct Layer {
    Vector attention_norm;
    Affine in_proj;  // [3 * width, width]: queries, keys, values
    Affine out_proj;
    Vector mlp_norm;
    Affine up;
    Affine down;
  };

  uint32_t candidates = 0;  // a slot
  uint32_t heads = 0;
  float score_scale = 0;
  float least_length = 0;     // a factor is divided by its length, or by this if it is shorter
  Vector feature_gain;        // [kFeatures]: a LayerNorm
  Vector feature_bias;        // [kFeatures]
  Affine feature_up;          // [width, kFeatures]
  Affine feature_down;        // [width, width]
  Affine token_proj;          // [width, hidden]
  Affine hidden_proj;         // [width, hidden]
  Vector slot_embedding;      // [slots, width]
  Vector rank_embedding;      // [candidates, width]
  Vector relative_slot_bias;  // [heads, 2 * slots + 1], by the query's slot - the key's + slots
  Vector same_slot_bias;      // [heads]
  std::vector<Layer> layers;
  Vector output_norm;
  Affine context_proj;  // [width, hidden]
  Vector anchor_norm;
  Affine factor_proj;  // [width, 3 * width]
  Affine out_head;     // [factor width, width], as are the next two
  Affine in_head;
  Affine start_head;
  Vector node_bias = {};  // [heads, nodes, nodes]: the sum of the two slot biases, which a GGUF has in their place

  uint32_t width() const { return token_proj.weight.rows; }
};

// LiLiCorr (arXiv 2608.20530). One pass over a block of rows, the pending token and then masks, gives candidates for
// each slot after the first row; the corrector picks a path through them.
struct LiLiCorr {
  static constexpr const char* kName = "LiLiCorr";

  struct Layer {
    Vector attention_norm;
    BlockConv attention_conv;
    Attention attention;  // not causal within the block; of its options it has the q and k norms alone
    Vector sinks;         // [heads], or absent: scores that join the softmax with no value
    Vector mlp_norm;
    BlockConv mlp_conv;
    Mlp mlp;
  };

  uint32_t block_rows = 0;
  int32_t mask_token = 0;
  uint32_t window = 0;  // a query sees keys less than this far behind it
  float norm_epsilon = 0;
  std::vector<uint32_t> taps;  // the model's blocks whose outputs, side by side, make the context
  Matrix context_proj;         // [hidden, taps * hidden]
  Vector context_norm;
  std::vector<Layer> layers;
  Vector final_norm;
  std::optional<Matrix> head;  // absent: the model's
  Corrector corrector;

  uint32_t slots() const { return block_rows - 1; }
  uint32_t max_depth() const { return slots(); }
  void lower(Builder& build, const Model& model) const;
};

// Reads a LiLiCorr checkpoint or GGUF as the drafter of `model`. Throws TF_NOT_SERVED for a checkpoint of another kind,
// and names the setting in which it does not fit the model. `report` may be null.
Drafter describe_lilicorr(const tf_checkpoint& checkpoint, const Model& model, const tf_plan_report* report);

}  // namespace tf::sdk
