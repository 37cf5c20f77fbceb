#pragma once

#include <array>
#include <span>

#include "sdk/engine/deferred_stores.h"
#include "sdk/engine/loaded_model.h"

namespace tf::sdk {

// Runs a loaded model's prompt pieces and rounds. It trusts its calls: Engine checks them.
class Executor {
 public:
  // `model` outlives it.
  Executor(LoadedModel& model, const Target& target, const Limits& limits, uint32_t lanes);

  void prefill(const Run& piece);
  // `windows` and all it points to stay valid until collect() returns.
  void submit(std::span<const Run> windows);
  void collect();

  // Stores the recurrent state that rounds have put off storing, ahead of a snapshot or a hand-over.
  void settle();
  // The lane's stream has ended, and nothing of it may be stored later.
  void close(uint32_t lane) noexcept { deferred_.forget(lane); }

  // Totals over all rounds: `rounds`, `round.rows`, what the blocks tally, and `round.bytes`, which is what the rounds
  // had to move: the weights that they read, each lane's recurrent state in and out, and its tokens' state.
  Counters counters() const;

 private:
  void record_graphs(const Limits& limits, uint32_t lanes);
  const Steps& round_steps(uint32_t rows) const;
  Pass send(Role role, std::span<const Run> runs);
  void send_given_rows(std::span<const uint16_t* const> given) const;
  void fetch_sampled() const;
  void steer() const;

  LoadedModel& model_;
  const Program& program_;
  Backend& backend_;
  const Steps round_;
  Steps replaying_;
  DeferredStores deferred_;
  Graphs graphs_;
  // In the backend's host memory.
  Batch* batch_;
  float* given_rows_;  // [prefill rows, hidden]
  int32_t* sampled_;   // [kMaxRoundRows]

  std::span<const Run> windows_;
  std::array<uint64_t, kMaxRoundRows + 1> rounds_by_rows_{};
  uint64_t state_bytes_moved_ = 0;
};

}  // namespace tf::sdk
