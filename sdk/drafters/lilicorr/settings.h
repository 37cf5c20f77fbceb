// A LiLiCorr drafter's sizes and options, from its config.json or its GGUF's metadata.
#pragma once

#include <cstdint>
#include <vector>

#include "sdk/checkpoint/config.h"
#include "sdk/model/blocks.h"

namespace tf::sdk {

struct LiLiCorrSettings {
  uint32_t block_rows = 0;
  int32_t mask_token = 0;
  uint32_t window = 0;
  float norm_epsilon = 0;
  std::vector<uint32_t> taps;
  bool declares_head = false;   // if not, it has one if one is stored
  bool declares_sinks = false;  // likewise

  uint32_t layers = 0;
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;
  double rope_theta = 0;
  uint32_t mlp_width = 0;
  uint32_t conv_group = 0;

  uint32_t corrector_layers = 0;
  uint32_t corrector_width = 0;
  uint32_t corrector_heads = 0;
  uint32_t corrector_mlp_width = 0;
  uint32_t factor_width = 0;
  uint32_t candidates = 0;
  float score_scale = 0;
  float least_length = 0;
};

// Its config.json. Throws TF_NOT_SERVED for a checkpoint of another kind.
Config lilicorr_config(const tf_checkpoint& checkpoint);

// Names the setting that would not be computed, or in which the drafter does not fit `model`.
LiLiCorrSettings read_lilicorr_settings(const tf_checkpoint& checkpoint, const Config& config, const Model& model);

}  // namespace tf::sdk
