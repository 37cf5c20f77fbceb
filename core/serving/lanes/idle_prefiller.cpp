#include "core/serving/lanes/idle_prefiller.h"

#include <algorithm>
#include <utility>

#include "core/serving/cache/cache_key.h"
#include "core/serving/cache/snapshot_points.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

constexpr uint32_t kLane = 0;
constexpr size_t kMostJobs = 16;
// A request that arrives waits out the current piece, so pieces are sized to take about this long.
constexpr double kPieceSeconds = 0.03;
constexpr uint32_t kLeastPieceRows = 8;

}  // namespace

void IdlePrefiller::add(std::vector<int32_t> tokens, RowRuns rows, std::string cache_scope, NextPrompt next_prompt) {
  yield();
  done_.clear();
  if (jobs_.size() == kMostJobs) jobs_.pop_front();
  // Waiting jobs must not hold on to gigabytes of rows. They mostly resume past them anyway.
  if (!jobs_.empty()) {
    for (RowRun& run : jobs_.back().rows) run.values.reset();
  }
  jobs_.push_back({std::move(tokens), std::move(rows), std::move(cache_scope), std::move(next_prompt)});
}

void IdlePrefiller::step() {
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

void IdlePrefiller::yield() {
  if (std::exchange(has_lane_, false)) instance_.close_lane(kLane);
}

// False if the next prompt is not worth a state.
bool IdlePrefiller::predict_prompt(Job& job) const {
  std::vector<int32_t> next = std::exchange(job.next_prompt, nullptr)(job.tokens);
  cut_runs(job.rows, std::ranges::mismatch(next, job.tokens).in1 - next.begin());
  job.tokens = std::move(next);
  job.key = cache_key(job.tokens, job.rows, job.cache_scope);
  return job.tokens.size() > kLeastPosition && job.tokens.size() < instance_.config().context;
}

bool IdlePrefiller::advance(Job& job) {
  if (job.next_prompt) return predict_prompt(job);
  const uint32_t end = static_cast<uint32_t>(job.tokens.size()) - cache_.lookahead();
  if (!has_lane_) {
    if (is_superseded(job) || !cache_.can_hold(end) || cache_.longest(job.key, end) + kLeastSpacing > end) return false;
    instance_.open_lane(kLane);
    has_lane_ = true;
    fed_ = cache_.resume(kLane, job.key, end);
    return job.rows.empty() || job.rows.back().values || fed_ >= job.rows.back().end();
  }
  if (fed_ < end) {
    prefill_piece(job, end);
    return true;
  }
  cache_.save(kLane, job.key, end);
  return false;
}

// The state of a turn that its chat has already passed would only push out newer ones.
bool IdlePrefiller::is_superseded(const Job& job) const {
  return std::ranges::any_of(done_, [&](const std::vector<int32_t>& newer) {
    return std::ranges::mismatch(job.key, newer).in1 == job.key.end();
  });
}

void IdlePrefiller::prefill_piece(const Job& job, uint32_t end) {
  const uint32_t rows = std::min({piece_rows_, instance_.plan().max_piece_rows, end - fed_});
  const double seconds =
      instance_.prompt(kLane, std::span(job.tokens).subspan(fed_, rows), piece_embeddings(job.rows, fed_, rows));
  fed_ += rows;
  if (seconds < kPieceSeconds && rows == piece_rows_) piece_rows_ *= 2;
  if (seconds > 2 * kPieceSeconds) piece_rows_ = std::max(kLeastPieceRows, piece_rows_ / 2);
}

}  // namespace tf::core
