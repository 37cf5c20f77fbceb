#include "sdk/engine/prefiller.h"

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

std::span<const Step> through_last_state(std::span<const Step> steps) {
  while (!steps.empty() && (steps.back().stateless || steps.back().stage)) steps = steps.first(steps.size() - 1);
  return steps;
}

}  // namespace

Prefiller::Prefiller(const LoadedModel& model, const Plan& plan, uint32_t pass_rows)
    : model_(model),
      program_(model.program()),
      backend_(model.backend()),
      head_rows_(plan.limits.round_rows),
      staged_rows_(plan.piece_rows),
      max_steps_(max_steps(pass_rows)),
      batch_(backend_.host_array<Batch>(1)),
      given_rows_(backend_.host_array<float>(size_t{staged_rows_} * program_.residual.width)),
      next_tokens_(backend_.host_array<int32_t>(pass_rows)),
      logprobs_(backend_.host_array<tf_row_logprobs>(pass_rows)) {}

// Many pieces that each have rows to replay may be more steps than there is room for. Some then go ahead.
void Prefiller::submit(std::span<const Run> pieces) {
  pieces_ = {};
  while (!pieces.empty()) {
    collect();
    size_t count = 0;
    for (size_t steps = 0; count < pieces.size(); ++count) {
      steps += pieces[count].replay_rows + pieces[count].tokens.size();
      if (steps > max_steps_) break;
    }
    queue(pieces.first(count));
    pieces = pieces.subspan(count);
  }
}

void Prefiller::queue(std::span<const Run> pieces) {
  pieces_ = pieces;
  for (const Run& run : pieces) model_.send_pages(run.lane, run.pages, run.position);
  backend_.copy({program_.batch, batch_, fill_batch(pieces, *batch_)});
  const Pass pass{Role::kPrefill, batch_->rows, batch_->run_count, program_.batch};
  model_.run(program_.embedding, pass);
  send_given_rows();
  const bool has_logprobs = std::ranges::any_of(pieces, logprobs_of);
  const bool needs_outputs = has_logprobs || !program_.follow.empty() || model_.trace;
  model_.run(needs_outputs ? std::span(program_.blocks) : through_last_state(program_.blocks), pass);
  model_.run(program_.follow, pass);
  if (has_logprobs) queue_logprobs();
}

void Prefiller::collect() const {
  if (pieces_.empty()) return;
  backend_.wait("reading a prompt");
  for (size_t i = 0; i < pieces_.size(); ++i) {
    const BatchRun& run = batch_->runs[i];
    if (tf_row_logprobs* wanted = logprobs_of(pieces_[i])) std::copy_n(logprobs_ + run.first_row, run.rows, wanted);
  }
}

// Writes the host's rows over those of the residual stream.
void Prefiller::send_given_rows() const {
  // So few that one copy travels while the next one's rows are widened.
  const uint32_t rows_per_copy = std::min(staged_rows_, 256U);
  const Rows& residual = program_.residual;
  const Rows staged{given_rows_, residual.width, residual.width};
  uint32_t used = 0;
  for (size_t i = 0; i < pieces_.size(); ++i) {
    const BatchRun& run = batch_->runs[i];
    const uint16_t* const* given = TF_SDK_FIELD(pieces_[i].piece, tf_piece, embeddings);
    for (uint32_t first = 0; given != nullptr && first < run.rows;) {
      uint32_t count = 0;
      while (first + count < run.rows && count < rows_per_copy && given[first + count] != nullptr) ++count;
      if (used + count > staged_rows_) {
        backend_.wait("sending a piece's embeddings");
        used = 0;
      }
      for (uint32_t row = 0; row < count; ++row) widen(given[first + row], residual.width, staged.row(used + row));
      if (count > 0) {
        backend_.copy({residual.row(run.first_row + first), staged.row(used), residual.width * sizeof(float), count,
                       residual.stride * sizeof(float)});
      }
      used += count;
      first += std::max(count, 1U);
    }
  }
}

// The head has room for a round's rows, and reads the first of the residual stream. So each such stretch that has a row
// whose logprobs are wanted is moved there in turn.
void Prefiller::queue_logprobs() const {
  std::vector<bool> wanted(divide_up(batch_->rows, head_rows_));
  std::fill_n(next_tokens_, batch_->rows, 0);
  for (size_t i = 0; i < pieces_.size(); ++i) {
    if (logprobs_of(pieces_[i]) == nullptr) continue;
    const BatchRun& run = batch_->runs[i];
    *std::ranges::copy(pieces_[i].tokens.subspan(1), next_tokens_ + run.first_row).out = pieces_[i].piece->next_token;
    for (uint32_t row = run.first_row; row < run.first_row + run.rows; ++row) wanted[row / head_rows_] = true;
  }

  const Rows& residual = program_.residual;
  for (uint32_t first = 0; first < batch_->rows; first += head_rows_) {
    if (!wanted[first / head_rows_]) continue;
    const Pass pass{Role::kPrefill, std::min(head_rows_, batch_->rows - first), batch_->run_count, program_.batch};
    if (first > 0)
      backend_.copy({residual.data, residual.row(first), size_t{pass.rows} * residual.stride * sizeof(float)});
    backend_.copy({program_.tokens, next_tokens_ + first, pass.rows * sizeof(int32_t)});
    model_.run(program_.head, pass);
    backend_.run(program_.logprobs, pass);
    backend_.copy({logprobs_ + first, program_.row_logprobs, pass.rows * sizeof(tf_row_logprobs)});
  }
}

}  // namespace tf::sdk
