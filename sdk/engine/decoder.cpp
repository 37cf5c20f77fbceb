#include "sdk/engine/decoder.h"

#include <vector>

namespace tf::sdk {

Decoder::Decoder(LoadedModel& model, const Target& target, const Limits& limits, uint32_t lanes)
    : model_(model),
      program_(model.program()),
      backend_(model.backend()),
      deferred_(target.defers_stores),
      graphs_(model, limits, lanes),
      batch_(backend_.host_array<Batch>(1)),
      sampled_(backend_.host_array<int32_t>(kMaxRoundRows)),
      logprobs_(backend_.host_array<tf_row_logprobs>(kMaxRoundRows)) {
  std::ranges::copy_if(program_.round(), std::back_inserter(replaying_), &Step::replays);
  backend_.wait("loading");
}

void Decoder::submit(std::span<const Run> windows) {
  windows_ = windows;
  if (windows.empty()) return;
  std::vector<Run> runs(windows.begin(), windows.end());
  replay(deferred_.catch_up(runs));
  for (const Run& run : runs) model_.send_pages(run.lane, run.pages, run.position);
  const size_t bytes = fill_batch(runs, *batch_);
  deferred_.choose(*batch_);
  graphs_.run(*batch_, bytes);

  ++rounds_by_rows_[batch_->rows];
  for (const BatchRun& run : std::span(batch_->runs, batch_->run_count)) {
    state_bytes_moved_ +=
        (run.defers ? 1 : 2) * program_.recurrent_bytes + (run.position + run.rows) * program_.token_bytes;
  }
}

// All of this is queued while the round still runs, unless logits are wanted: those are fetched before steering.
void Decoder::collect() {
  if (windows_.empty()) return;
  const Rows& logits = program_.logits;
  const size_t bytes = logits.width * sizeof(float);
  for (size_t i = 0; i < windows_.size(); ++i) {
    const BatchRun& run = batch_->runs[i];
    float* wanted = windows_[i].window->logits;
    if (wanted != nullptr)
      backend_.copy({wanted, logits.row(run.first_row), bytes, run.rows, bytes, logits.stride * sizeof(float)});
  }
  if (!program_.sample) return backend_.wait("running a round");

  const bool with_logprobs = std::ranges::any_of(windows_, logprobs_of);
  steer(with_logprobs);
  backend_.copy({sampled_, program_.tokens, batch_->rows * sizeof(int32_t)});
  if (with_logprobs) {
    backend_.run(program_.logprobs, pass());
    backend_.copy({logprobs_, program_.row_logprobs, batch_->rows * sizeof(tf_row_logprobs)});
  }
  backend_.wait("running a round");
  for (size_t i = 0; i < windows_.size(); ++i) {
    const BatchRun& run = batch_->runs[i];
    std::copy_n(sampled_ + run.first_row, run.rows, windows_[i].window->drawn);
    if (tf_row_logprobs* wanted = logprobs_of(windows_[i])) std::copy_n(logprobs_ + run.first_row, run.rows, wanted);
  }
}

// A round's graph knows nothing of steering, so rounds without it pay nothing. One with it samples a second time.
void Decoder::steer(bool keep_logits) const {
  std::vector<const tf_steering*> rows;
  for (const Run& run : windows_) {
    for (size_t i = 0; i < run.tokens.size(); ++i) rows.push_back(steering_of(*run.window, i));
  }
  if (std::ranges::all_of(rows, [](const tf_steering* steering) { return steering == nullptr; })) return;
  const size_t bytes = rows.size() * program_.logits.stride * sizeof(float);
  if (keep_logits) backend_.copy({program_.unsteered.data, program_.logits.data, bytes});
  backend_.steer(rows, program_.logits);
  backend_.run(*program_.sample, pass());
  if (keep_logits) backend_.copy({program_.logits.data, program_.unsteered.data, bytes});
}

void Decoder::settle() { replay(deferred_.take_all()); }

// Runs of no rows, in as few passes as have room for their steps.
void Decoder::replay(std::span<const Run> runs) {
  while (!runs.empty()) {
    size_t count = 0;
    for (uint32_t steps = 0; count < runs.size() && steps + runs[count].replay_rows <= kMaxRoundSteps;) {
      steps += runs[count++].replay_rows;
    }
    backend_.copy({program_.batch, batch_, fill_batch(runs.first(count), *batch_)});
    model_.run(replaying_, {Role::kDecode, kMaxRoundRows, batch_->run_count, program_.batch});
    backend_.wait("storing recurrent state");
    runs = runs.subspan(count);
  }
}

Counters Decoder::counters() const {
  Counters counters = {{"rounds", 0}, {"round.rows", 0}};
  for (size_t rows = 1; rows < rounds_by_rows_.size(); ++rows) {
    counters["rounds"] += rounds_by_rows_[rows];
    counters["round.rows"] += rounds_by_rows_[rows] * rows;
  }
  counters["round.bytes"] = counters["rounds"] * program_.dense_bytes + state_bytes_moved_;

  std::vector<uint64_t> totals(program_.tally_reports.size());
  if (!totals.empty()) backend_.copy({totals.data(), program_.tallies, std::span(totals).size_bytes()});
  backend_.wait("reading counters");
  for (size_t i = 0; i < totals.size(); ++i) program_.tally_reports[i](totals[i], rounds_by_rows_, counters);
  return counters;
}

}  // namespace tf::sdk
