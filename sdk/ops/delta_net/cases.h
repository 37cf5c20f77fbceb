// What the cases of the delta net's conv and scans share.
#pragma once

#include <vector>

#include "sdk/contract/op.h"
#include "sdk/ops/delta_net/steps.h"

namespace tf::sdk::contract {

// n: the value heads; k: key_dim; variant: the key heads. An odd number of those is tiled, and sizes that only the CPU
// serves get values of another size than the keys.
inline DeltaHeads delta_heads(const Shape& shape) {
  return {shape.variant, shape.n, shape.k, shape.k == kDeltaDim ? kDeltaDim : shape.k + 3, shape.variant % 2 == 1};
}

// The trial's windows, far along, at position 0 and just past it. A piece replays from the last edge of a chunk, and a
// window up to all but one row of the window before. A round with a lane to spare gets a run that only replays.
inline std::vector<Window> delta_windows(const Trial& trial, Role role, uint32_t stream_rows) {
  constexpr uint32_t kStarts[] = {37, 0, 2, 48, 31};
  std::vector<Window> all = windows(trial, stream_rows);
  if (role == Role::kDecode && all.size() < kMaxLanes) {
    all.push_back({.stream = all.back().stream / 5 * 5 + 5, .first_row = trial.shape().rows});
  }
  for (Window& window : all) {
    const uint32_t start = kStarts[window.stream % 5];
    window.position = start + window.earlier;
    window.replay_rows = role == Role::kPrefill
                             ? window.position % kPrefillChunk
                             : std::min(start, (kMaxWindowRows - 1) >> window.stream % 3) + window.earlier;
  }
  return all;
}

// As the engine fills it in a model that calls Builder::chunk_prefills().
inline Batch delta_batch(const std::vector<Window>& windows, Role role) {
  Batch batch = batch_of(windows);
  for (size_t i = 0; i < windows.size(); ++i) {
    const Window& window = windows[i];
    batch.runs[i].unstored_steps = role == Role::kPrefill ? (window.position + window.rows) % kPrefillChunk : 0;
    batch.runs[i].defers = role == Role::kDecode && window.rows > 0 && window.stream % 3 == 2;
  }
  return batch;
}

// For lone prompts and for many, or for wide windows and for many. `body` takes the rows of a stream.
template <typename Body>
void add_delta_cases(Cases& cases, Where where, Case entry, Role role, Body body) {
  const bool prefill = role == Role::kPrefill;
  const auto add = [&](const char* suffix, uint32_t stream_rows) {
    Case own = entry;
    own.name += suffix;
    own.body = [=](Trial& trial) { body(trial, role, stream_rows); };
    cases.add(where, own);
  };
  entry.accum = Type::kF32;
  entry.invariance = prefill ? Invariance::kCut : Invariance::kRound;
  entry.tiles.rows = {prefill ? kPrefillChunk : 8};
  entry.served = {{40, 4, kDeltaDim, 2},
                  {1, 48, kDeltaDim, 16},
                  {prefill ? 1024U : 256U, 32, kDeltaDim, 16},
                  {20, 15, kDeltaDim, 3}};
  entry.small = {{35, 2, kDeltaDim, 1}, {3, 6, kDeltaDim, 3}, {2, 4, kDeltaDim, 2}};
  if (where == Where::kCpu) {
    entry.served.push_back({20, 4, 19, 2});
    entry.small.push_back({20, 4, 19, 2});
  }
  add(prefill ? ".prompt" : ".decode", prefill ? kOnePrompt : 16);

  entry.tiles = {};
  entry.served = {{prefill ? 520 : kMaxLanes, 2, kDeltaDim, 1}};
  if (prefill) entry.served.push_back({kMaxPrefillRows, 2, kDeltaDim, 1});
  entry.small = {{prefill ? 141U : 9U, 1, kDeltaDim, 1}};
  add(prefill ? ".pieces" : ".lanes", prefill ? kRaggedPrompts : 1);
}

}  // namespace tf::sdk::contract
