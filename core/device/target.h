#pragma once

#include <cstdint>
#include <string>

#include "abi/device.h"

namespace tf::core {

// Where a model is to run. Finding one out opens no GPU context.
struct Target {
  std::string name = "cpu";         // or "cuda"
  std::string description;          // "NVIDIA H200 (sm_90)", "8 threads"
  std::string reason;               // why this one
  uint32_t compute_capability = 0;  // 0 on the CPU, and when planning for a card that is not here
  uint32_t threads = 1;
  bool integrated = false;  // a GPU that shares the host's memory
  uint64_t card_bytes = 0;

  bool is_cuda() const { return name == "cuda"; }
  bool has_own_memory() const { return is_cuda() && !integrated; }
  bool can_open() const { return !is_cuda() || compute_capability != 0; }
  // Points into this object.
  tf_target abi() const { return {TF_TARGET_SIZE, compute_capability, name.c_str(), threads}; }
};

// For both, 0 threads means as many as this process may use.
Target cpu_target(uint32_t threads, std::string reason);
// `wish` is auto, cpu or cuda. With no usable card, "cuda" gives a target that can be planned for but not opened,
// and its `reason` says what is missing.
Target choose_target(const std::string& wish, uint32_t threads);

// The memory that a model could have there, as far as can be told without opening it. Throws InputError for a target
// that cannot be opened.
uint64_t expected_budget(const Target& target);

}  // namespace tf::core
