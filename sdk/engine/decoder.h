#pragma once

#include <array>
#include <span>

#include "sdk/engine/deferred_stores.h"
#include "sdk/engine/round_graphs.h"

namespace tf::sdk {

// Runs a loaded model's rounds. It trusts its calls: Engine checks them.
class Decoder {
 public:
  // `model` outlives it.
  Decoder(LoadedModel& model, const Target& target, const Limits& limits, uint32_t lanes);

  // There may be no windows. They and all they point to stay valid until collect() returns.
  void submit(std::span<const Run> windows);
  void collect();

  // Stores the recurrent state that rounds have put off storing, ahead of a snapshot or a hand-over.
  void settle();
  // Whether any of that is this lane's. A prompt's lane has none.
  bool lags(uint32_t lane) const { return deferred_.lags(lane); }
  // The lane's stream has ended, and nothing of it may be stored later.
  void close(uint32_t lane) noexcept { deferred_.forget(lane); }

  // Totals over all rounds: `rounds`, `round.rows`, what the blocks tally, and `round.bytes`, which is what the rounds
  // had to move: the weights that they read, each lane's recurrent state in and out, and its tokens' state.
  Counters counters() const;

 private:
  void replay(std::span<const Run> runs);
  void steer(bool keep_logits) const;
  Pass pass() const { return {Role::kDecode, batch_->rows, batch_->run_count, program_.batch}; }

  LoadedModel& model_;
  const Program& program_;
  Backend& backend_;
  Steps replaying_;
  DeferredStores deferred_;
  RoundGraphs graphs_;
  // In the backend's host memory.
  Batch* batch_;
  int32_t* sampled_;           // [kMaxRoundRows]
  tf_row_logprobs* logprobs_;  // as many

  std::span<const Run> windows_;
  std::array<uint64_t, kMaxRoundRows + 1> rounds_by_rows_{};
  uint64_t state_bytes_moved_ = 0;
};

}  // namespace tf::sdk
