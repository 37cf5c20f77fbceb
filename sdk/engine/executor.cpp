#include "sdk/engine/executor.h"

#include <set>
#include <vector>

#include "sdk/formats/floats.h"

namespace tf::sdk {
namespace {

void widen(const uint16_t* row, size_t width, float* out) {
  constexpr size_t kGroup = 8;  // a fixed count is vectorized even at -O2
  size_t done = 0;
  for (; done + kGroup <= width; done += kGroup) {
    for (size_t i = 0; i < kGroup; ++i) out[done + i] = bf16_to_float(row[done + i]);
  }
  for (; done < width; ++done) out[done] = bf16_to_float(row[done]);
}

}  // namespace

Executor::Executor(LoadedModel& model, const Target& target, const Limits& limits, uint32_t lanes)
    : model_(model),
      program_(model.program()),
      backend_(model.backend()),
      round_(program_.round()),
      deferred_(target.defers_stores),
      batch_(backend_.host_array<Batch>(1)),
      given_rows_(backend_.host_array<float>(size_t{limits.prefill_rows} * program_.residual.width)),
      sampled_(backend_.host_array<int32_t>(kMaxRoundRows)) {
  std::ranges::copy_if(round_, std::back_inserter(replaying_), &Step::replays);
  record_graphs(limits, lanes);
  backend_.wait("loading");
}

// A round runs the graph of the next row count up.
void Executor::record_graphs(const Limits& limits, uint32_t lanes) {
  const uint32_t most = std::min(limits.round_rows, lanes * limits.window_rows);
  std::set<uint32_t> counts = {1, 2, 4, 8, 16, 24, 32, 48, 64, 96, most};
  for (const auto& [rows, steps] : program_.own_rounds) counts.insert(rows);
  for (const uint32_t rows : counts) {
    if (rows == 0 || rows > most) continue;
    auto graph = backend_.record(round_steps(rows), {Role::kDecode, rows, std::min(rows, lanes), program_.batch});
    if (graph) graphs_.emplace(rows, std::move(graph));
  }
}

const Steps& Executor::round_steps(uint32_t rows) const {
  const auto own = program_.own_rounds.lower_bound(rows);
  return own != program_.own_rounds.end() && !model_.trace ? own->second : round_;
}

void Executor::prefill(const Run& piece) {
  const Pass pass = send(Role::kPrefill, {&piece, 1});
  model_.run(program_.embedding, pass);
  send_given_rows(piece.embeddings);
  model_.run(program_.blocks, pass);
  model_.run(program_.follow, pass);
  backend_.wait("reading a prompt");
}

void Executor::submit(std::span<const Run> windows) {
  windows_ = windows;
  const Pass pass = send(Role::kDecode, windows);
  if (graphs_.empty() || model_.trace) {
    model_.run(round_steps(pass.rows), pass);
  } else {
    graphs_.lower_bound(pass.rows)->second();
  }
  if (program_.sampled != nullptr) fetch_sampled();

  ++rounds_by_rows_[pass.rows];
  for (const BatchRun& run : std::span(batch_->runs, pass.runs)) {
    state_bytes_moved_ +=
        (run.defers ? 1 : 2) * program_.recurrent_bytes + (run.position + run.rows) * program_.token_bytes;
  }
}

// Logits are fetched before steering changes them. If none are wanted, it is packed while the round still runs.
void Executor::collect() {
  const Rows& logits = program_.logits;
  const size_t bytes = logits.width * sizeof(float);
  uint32_t row = 0;
  for (const Run& run : windows_) {
    if (run.window->logits != nullptr) {
      backend_.copy(
          {run.window->logits, logits.row(row), bytes, run.tokens.size(), bytes, logits.stride * sizeof(float)});
    }
    row += run.tokens.size();
  }
  if (program_.sampled != nullptr) steer();
  backend_.wait("running a round");
  if (program_.sampled == nullptr) return;
  const int32_t* sampled = sampled_;
  for (const Run& run : windows_) {
    std::copy_n(sampled, run.tokens.size(), run.window->drawn);
    sampled += run.tokens.size();
  }
}

// A round's graph knows nothing of steering, so rounds without it pay nothing. One with it samples a second time.
void Executor::steer() const {
  std::vector<const tf_steering*> rows;
  for (const Run& run : windows_) {
    for (size_t i = 0; i < run.tokens.size(); ++i) rows.push_back(steering_of(*run.window, i));
  }
  if (std::ranges::all_of(rows, [](const tf_steering* steering) { return steering == nullptr; })) return;
  backend_.steer(rows, program_.logits);
  backend_.run(program_.sample, {Role::kDecode, batch_->rows, batch_->run_count, program_.batch});
  fetch_sampled();
}

void Executor::settle() {
  const std::vector<Run> runs = deferred_.take_all();
  if (runs.empty()) return;
  backend_.copy({program_.batch, batch_, fill_batch(runs, *batch_)});
  model_.run(replaying_, {Role::kDecode, kMaxRoundRows, batch_->run_count, program_.batch});
  backend_.wait("storing recurrent state");
}

Counters Executor::counters() const {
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

// Sends the batch, and the pages that its rows may have begun.
Pass Executor::send(Role role, std::span<const Run> runs) {
  for (const Run& run : runs) model_.send_pages(run.lane, run.pages, run.position);
  const size_t bytes = fill_batch(runs, *batch_);
  if (role == Role::kDecode) deferred_.apply(*batch_);
  backend_.copy({program_.batch, batch_, bytes});
  return {role, batch_->rows, batch_->run_count, program_.batch};
}

// Writes the host's rows over those of the residual stream.
void Executor::send_given_rows(std::span<const uint16_t* const> given) const {
  // So few that one copy travels while the next one's rows are widened.
  constexpr uint32_t kRowsPerCopy = 256;
  const Rows& residual = program_.residual;
  const Rows staged{given_rows_, residual.width, residual.width};
  const size_t bytes = residual.width * sizeof(float);
  for (uint32_t first = 0; first < given.size();) {
    uint32_t end = first;
    for (; end < given.size() && end < first + kRowsPerCopy && given[end] != nullptr; ++end) {
      widen(given[end], residual.width, staged.row(end));
    }
    if (end > first) {
      backend_.copy({residual.row(first), staged.row(first), bytes, end - first, residual.stride * sizeof(float)});
    }
    first = std::max(end, first + 1);
  }
}

void Executor::fetch_sampled() const { backend_.copy({sampled_, program_.sampled, batch_->rows * sizeof(int32_t)}); }

}  // namespace tf::sdk
