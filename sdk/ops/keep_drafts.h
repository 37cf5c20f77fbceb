#pragma once

#include "sdk/program/op.h"

namespace tf::sdk {

// Ends a pass of a proposal: it keeps the pass's drafts, and moves the batch's runs on by as many positions. So the
// next pass follows with no copy in between, each of which would stop a GPU for some microseconds.
struct KeepDrafts {
  static constexpr const char* kName = "keep_drafts";
  static constexpr uint32_t kPlaces = 2 * (kMaxDraftDepth + 1);  // a last pass may give more drafts than are wanted

  const int32_t* drafts = nullptr;  // [runs, count]
  uint32_t count = 0;
  Batch* batch = nullptr;
  int32_t* kept = nullptr;  // [runs, kPlaces]

  // Of the draft that follows a run's token at that position.
  TF_HOST_DEVICE static uint32_t place(uint32_t run, uint32_t position) { return run * kPlaces + position % kPlaces; }

  TF_HOST_DEVICE void keep(uint32_t run) const {
    uint32_t& position = batch->runs[run].position;
    for (uint32_t i = 0; i < count; ++i) kept[place(run, position + i)] = drafts[run * count + i];
    position += count;
  }
};

namespace cpu {
inline void run(const Queue& /*queue*/, const Pass& pass, const KeepDrafts& op) {
  for (uint32_t run = 0; run < pass.runs; ++run) op.keep(run);
}
}  // namespace cpu

namespace cuda {
void run(const Queue& queue, const Pass& pass, const KeepDrafts& op);
}

}  // namespace tf::sdk
