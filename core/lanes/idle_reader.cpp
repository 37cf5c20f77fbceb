#include "core/lanes/idle_reader.h"

#include <algorithm>
#include <utility>

#include "core/cache/marks.h"
#include "core/log.h"

namespace tf::core {
namespace {

constexpr uint32_t kLane = 0;
constexpr size_t kMostJobs = 16;
// A request that arrives waits out the current piece, so pieces are sized to take about this long.
constexpr double kPieceSeconds = 0.03;
constexpr uint32_t kLeastPieceRows = 8;

}  // namespace

void IdleReader::add(std::vector<int32_t> tokens, RowRuns rows, NextPrompt next_prompt) {
  yield();
  done_.clear();
  if (jobs_.size() == kMostJobs) jobs_.pop_front();
  // Waiting jobs must not hold on to gigabytes of rows. They mostly resume past them anyway.
  if (!jobs_.empty()) {
    for (RowRun& run : jobs_.back().rows) run.values.reset();
  }
  jobs_.push_back({std::move(tokens), std::move(rows), std::move(next_prompt)});
}

void IdleReader::step() {
  try {
    if (advance(jobs_.back())) return;
  } catch (const std::exception& error) {  // the plugin's, or next_prompt's
    log_debug("a reply was not read again: {}", error.what());
  }
  yield();
  done_.push_back(std::move(jobs_.back().key));
  jobs_.pop_back();
  if (jobs_.empty()) done_.clear();
}

void IdleReader::yield() {
  if (std::exchange(has_lane_, false)) generator_.close_lane(kLane);
}

// False if the next prompt is not worth a state.
bool IdleReader::foresee(Job& job) const {
  std::vector<int32_t> next = std::exchange(job.next_prompt, nullptr)(job.tokens);
  cut_runs(job.rows, std::ranges::mismatch(next, job.tokens).in1 - next.begin());
  job.tokens = std::move(next);
  job.key = cache_key(job.tokens, job.rows);
  return job.tokens.size() > kLeastPosition && job.tokens.size() < generator_.config().context;
}

bool IdleReader::advance(Job& job) {
  if (job.next_prompt) return foresee(job);
  const uint32_t end = static_cast<uint32_t>(job.tokens.size()) - cache_.lookahead();
  if (!has_lane_) {
    if (is_superseded(job) || !cache_.can_hold(end) || cache_.longest(job.key, end) + kSamePlace > end) return false;
    generator_.open_lane(kLane);
    has_lane_ = true;
    fed_ = cache_.resume(kLane, job.key, end);
    return job.rows.empty() || job.rows.back().values || fed_ >= job.rows.back().end();
  }
  if (fed_ < end) {
    read_piece(job, end);
    return true;
  }
  cache_.save(kLane, job.key, end);
  return false;
}

// The state of a turn that its chat has already passed would only push out newer ones.
bool IdleReader::is_superseded(const Job& job) const {
  return std::ranges::any_of(done_, [&](const std::vector<int32_t>& newer) {
    return std::ranges::mismatch(job.key, newer).in1 == job.key.end();
  });
}

void IdleReader::read_piece(const Job& job, uint32_t end) {
  const uint32_t rows = std::min({piece_rows_, generator_.plan().max_piece_rows, end - fed_});
  const double seconds =
      generator_.prompt(kLane, std::span(job.tokens).subspan(fed_, rows), piece_embeddings(job.rows, fed_, rows));
  fed_ += rows;
  if (seconds < kPieceSeconds && rows == piece_rows_) piece_rows_ *= 2;
  if (seconds > 2 * kPieceSeconds) piece_rows_ = std::max(kLeastPieceRows, piece_rows_ / 2);
}

}  // namespace tf::core
