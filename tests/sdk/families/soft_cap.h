#pragma once

#include <cmath>

#include "sdk/program/op.h"

// logits = cap * tanh(logits / cap).
struct SoftCap {
  static constexpr const char* kName = "soft_cap";

  tf::sdk::Rows logits;
  float cap;

  TF_HOST_DEVICE void apply(float& logit) const { logit = cap * std::tanh(logit / cap); }
};

inline void run(const tf::sdk::cpu::Queue& /*queue*/, const tf::sdk::Pass& pass, const SoftCap& op) {
  for (uint32_t row = 0; row < pass.rows; ++row) {
    for (float& logit : op.logits[row]) op.apply(logit);
  }
}

void run(const tf::sdk::cuda::Queue& queue, const tf::sdk::Pass& pass, const SoftCap& op);
