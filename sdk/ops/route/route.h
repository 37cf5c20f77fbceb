#pragma once

#include <cstdint>

#include "sdk/program/op.h"

namespace tf::sdk {

// What the CUDA kernels are sized for.
inline constexpr uint32_t kMaxExperts = 512;
inline constexpr uint32_t kMaxTopK = 32;
inline constexpr uint32_t kMaxExpertGroups = 32;

// Adjacent slots that go to one expert. A slot is one (row, chosen expert) pair; an expert's slots are adjacent, in the
// order of their rows.
struct alignas(16) ExpertTask {
  uint32_t expert;
  uint32_t first;
  uint32_t count;  // 0: nothing to do
  // For a kernel that takes an expert's tasks in twos: the slots of the next one, or -count for the second of a pair.
  int32_t paired = 0;
};

// Task `index` of those that `all` of an expert's slots are cut into.
TF_HOST_DEVICE constexpr ExpertTask nth_task(const ExpertTask& all, uint32_t index, uint32_t most_slots) {
  const auto slots = [&](uint32_t task) {
    const uint32_t left = all.count > task * most_slots ? all.count - task * most_slots : 0;
    return static_cast<int32_t>(left < most_slots ? left : most_slots);
  };
  return {all.expert, all.first + index * most_slots, static_cast<uint32_t>(slots(index)),
          index % 2 == 0 ? slots(index + 1) : -slots(index)};
}

// CUDA groups rows so many at a time: which of them chose one expert, a bit each.
inline constexpr uint32_t kSetRows = 128;
struct alignas(16) RowSet {
  uint16_t bits[kSetRows / 16];
};

// The most slots in a task on CUDA. On the CPU one task has all of its expert's.
TF_HOST_DEVICE constexpr uint32_t task_rows(Role role) { return role == Role::kPrefill ? 64 : 8; }

struct ExpertGroups {
  ExpertTask* tasks = nullptr;      // [most_tasks], the empty ones last
  uint32_t* row_of_slot = nullptr;  // [rows * top_k]
  uint32_t experts = 0;
  uint32_t top_k = 0;

  TF_HOST_DEVICE uint32_t most_tasks(uint32_t rows, Role role) const {
    const uint32_t slots = rows * top_k;
    return slots <= experts ? slots : experts + (slots - experts) / task_rows(role);
  }
};

// An expert's score: the sigmoid of its logit, or its share of the softmax over all experts.
enum class Scoring : uint8_t { kSigmoid, kSoftmax };

// Chooses each row's top_k experts by score + bias, then groups the rows by expert. The lower index wins a tie, and
// even NaNs yield distinct, real experts.
struct Route {
  static constexpr const char* kName = "route";

  Rows logits{};                // [rows, experts]
  const float* bias = nullptr;  // [experts], never null; it has no part in the weights
  Scoring scoring = Scoring::kSigmoid;
  uint32_t top_k = 0;
  // Only the best `kept_groups` compete, and a group is as good as its two best experts together.
  uint32_t expert_groups = 1;
  uint32_t kept_groups = 1;
  // A weight is scale * score, and with `normalize` divided by the sum of the chosen scores.
  bool normalize = true;
  float scale = 1;
  uint64_t* distinct_experts = nullptr;  // a running total over decode passes; may be null

  // plan() takes these.
  int32_t* chosen = nullptr;  // [rows, top_k], best first
  float* weights = nullptr;   // [rows, top_k]
  uint32_t* slots = nullptr;  // [rows, top_k]
  ExpertGroups groups{};
  RowSet* choosers = nullptr;       // CUDA's: [rows / kSetRows, kMaxExperts]
  uint32_t* blocks_done = nullptr;  // CUDA's: zero between launches

  void plan(StepBuilder& build);
};

namespace cpu {
void run(const Queue& queue, const Pass& pass, const Route& op);
}
namespace cuda {
void run(const Queue& queue, const Pass& pass, const Route& op);
}

}  // namespace tf::sdk
