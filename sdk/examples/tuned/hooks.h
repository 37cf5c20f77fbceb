#pragma once

#include "sdk/lowering/builder.h"

void fuse_keys_and_values(tf::sdk::Builder& build);
void replace_lone_rounds(tf::sdk::Builder& build);

// The op of round.cpp.
struct WholeRound {
  static constexpr const char* kName = "whole_round";

  tf::sdk::Steps steps;
  uint64_t* count;  // in the target's memory
};

void run(const tf::sdk::cpu::Queue& queue, const tf::sdk::Pass& pass, const WholeRound& op);
void run(const tf::sdk::cuda::Queue& queue, const tf::sdk::Pass& pass, const WholeRound& op);
