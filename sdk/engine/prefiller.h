#pragma once

#include <span>

#include "sdk/engine/loaded_model.h"

namespace tf::sdk {

// Runs prompt pieces, of any number of lanes in one pass over the weights. It trusts its calls: Engine checks them.
class Prefiller {
 public:
  // `model` outlives it.
  Prefiller(const LoadedModel& model, const Plan& plan, uint32_t pass_rows);

  // There may be no pieces. They and all they point to stay valid until collect() returns.
  void submit(std::span<const Run> pieces);
  void collect() const;

 private:
  void queue(std::span<const Run> pieces);
  void send_given_rows() const;
  void queue_logprobs() const;

  const LoadedModel& model_;
  const Program& program_;
  Backend& backend_;
  const uint32_t head_rows_;
  const uint32_t staged_rows_;
  const uint32_t max_steps_;
  // In the backend's host memory.
  Batch* batch_;
  float* given_rows_;          // [staged_rows_, hidden]
  int32_t* next_tokens_;       // [pass rows]
  tf_row_logprobs* logprobs_;  // [pass rows]

  std::span<const Run> pieces_;
};

}  // namespace tf::sdk
