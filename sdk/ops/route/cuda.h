#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::cuda {

inline constexpr uint32_t kMaxExperts = 512;
inline constexpr uint32_t kMaxTopK = 32;
inline constexpr uint32_t kMaxExpertGroups = 32;

// Adjacent slots that go to one expert. A slot is one (row, chosen expert) pair; slots are sorted by expert.
struct alignas(16) ExpertTask {
  uint32_t expert;
  uint32_t first;
  uint32_t count;  // 0: nothing to do
};

__host__ __device__ constexpr uint32_t task_rows(Role role) { return role == Role::kPrompt ? 64 : 8; }

struct ExpertGroups {
  ExpertTask* tasks = nullptr;      // [most_tasks]
  uint32_t* row_of_slot = nullptr;  // [rows * top_k]
  uint32_t experts = 0;
  uint32_t top_k = 0;

  __host__ __device__ uint32_t most_tasks(uint32_t rows, Role role) const {
    const uint32_t slots = rows * top_k;
    return slots <= experts ? slots : experts + (slots - experts) / task_rows(role);
  }
};

// Chooses each row's experts, then groups the rows by expert.
struct Route {
  Rows logits;                  // [rows, experts]
  const float* bias = nullptr;  // [experts]
  uint32_t expert_groups = 1;
  uint32_t kept_groups = 1;
  bool normalize = true;
  float scale = 1;
  int32_t* chosen = nullptr;  // [rows, top_k], best first
  float* weights = nullptr;   // [rows, top_k]
  uint32_t* slots = nullptr;  // [rows, top_k]
  ExpertGroups groups;
  uint32_t* blocks_done = nullptr;       // zero between launches
  uint64_t* distinct_experts = nullptr;  // a running total over rounds
};

void run(const Queue& queue, const Pass& pass, const Route& route);

}  // namespace tf::sdk::cuda
