#pragma once

#include "sdk/model/blocks.h"

namespace tf::sdk {

// A multi-token prediction head. It pairs each token with the model's normed output for the token before, and predicts
// the token after through the model's own head. Deeper drafts put its own output in the model's place.
struct Mtp {
  static constexpr const char* kName = "MTP";

  Vector embedding_norm;  // [hidden]
  Vector hidden_norm;     // [hidden]
  Matrix projection;      // [hidden, 2 * hidden], the embedding first
  Block attention;        // holds an Attention
  Block feed_forward;     // has no state
  Vector final_norm;      // [hidden]

  uint32_t max_depth() const { return kMaxDraftDepth; }
  void lower(Builder& build, const Model& model) const;
};

}  // namespace tf::sdk
