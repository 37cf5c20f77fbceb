#include "sdk/engine/round_counters.h"

namespace tf::sdk {

void RoundCounters::add(std::span<const Run> windows) {
  size_t rows = 0;
  bytes_less_experts_ += footprint_.dense_bytes;
  for (const Run& run : windows) {
    rows += run.tokens.size();
    bytes_less_experts_ += 2 * footprint_.state_bytes + (run.position + run.tokens.size()) * footprint_.token_bytes;
  }
  ++rounds_by_rows_[rows];
}

void RoundCounters::report(const Executor& executor, const CounterSink& sink) const {
  uint64_t rounds = 0;
  uint64_t all_rows = 0;
  for (size_t rows = 1; rows < rounds_by_rows_.size(); ++rows) {
    rounds += rounds_by_rows_[rows];
    all_rows += rounds_by_rows_[rows] * rows;
  }

  uint64_t bytes = bytes_less_experts_ - executor.stores_put_off() * footprint_.state_bytes;
  uint64_t layer_rounds = 0;
  uint64_t distinct = 0;
  double expected = 0;
  for (size_t block = 0; block < model_.blocks.size(); ++block) {
    const auto* moe = std::get_if<Moe>(&model_.blocks[block].mixer);
    if (moe == nullptr) continue;
    const uint64_t ran = executor.distinct_experts(block);
    layer_rounds += rounds;
    distinct += ran;
    bytes += ran * stored_bytes(moe->experts.front());
    const auto experts = static_cast<double>(moe->experts.size());
    double passed_over = 1;
    for (size_t rows = 1; rows < rounds_by_rows_.size(); ++rows) {
      passed_over *= 1 - moe->top_k / experts;
      expected += static_cast<double>(rounds_by_rows_[rows]) * experts * (1 - passed_over);
    }
  }

  sink("rounds", static_cast<double>(rounds));
  sink("round.rows", static_cast<double>(all_rows));
  sink("round.bytes", static_cast<double>(bytes));
  sink("experts.layer_rounds", static_cast<double>(layer_rounds));
  sink("experts.distinct", static_cast<double>(distinct));
  sink("experts.expected", expected);
}

}  // namespace tf::sdk
