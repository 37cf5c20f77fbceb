#include "sdk/engine/round_graphs.h"

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <set>
#include <vector>

namespace tf::sdk {
namespace {

// With more steps a window may write over the ones that it replays, and could not be run again.
bool can_repeat(const Batch& batch) {
  return std::ranges::all_of(std::span(batch.runs, batch.run_count), [](const BatchRun& run) {
    return run.replay_rows == 0 || run.replay_rows + run.rows <= kPrefillChunk;
  });
}

}  // namespace

// A round runs the graph of the next row count up.
RoundGraphs::RoundGraphs(const LoadedModel& model, const Limits& limits, uint32_t lanes)
    : model_(model), program_(model.program()), backend_(model.backend()), default_(program_.round()) {
  const uint32_t most = std::min(limits.round_rows, lanes * limits.window_rows);
  std::set<uint32_t> counts = {1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 160, 192, most};
  for (const auto& [rows, steps] : program_.own_rounds) counts.insert(rows);
  for (const uint32_t rows : counts) {
    if (rows == 0 || rows > most) continue;
    const auto record = [&](const Steps& steps) {
      return Round{&steps, backend_.record(steps, {Role::kDecode, rows, std::min(rows, lanes), program_.batch})};
    };
    rounds_[rows] = record(default_);
    const auto own = program_.own_rounds.lower_bound(rows);
    if (own != program_.own_rounds.end()) own_[rows] = {record(own->second)};
  }
}

void RoundGraphs::run(Batch& batch, size_t bytes) {
  const auto& [rows, usual] = *rounds_.lower_bound(batch.rows);
  const Round* chosen = &usual;
  if (const auto found = own_.find(rows); found != own_.end() && !model_.trace) {
    OwnRound& own = found->second;
    if (!own.trusted && can_repeat(batch)) {
      const std::string fault = fault_of(own, usual, batch, bytes);
      own.trusted = fault.empty();
      if (!own.trusted) {
        log_warning(
            fmt::format("on this device the plugin's own round of up to {} rows {} than the default kernels, "
                        "so those serve in its place",
                        rows, fault));
        own_.erase(found);
      }
    }
    if (own_.contains(rows) && own.trusted) chosen = &own;
  }
  backend_.copy({program_.batch, &batch, bytes});
  launch(*chosen, batch);
}

void RoundGraphs::launch(const Round& round, const Batch& batch) const {
  if (round.graph && !model_.trace) return round.graph();
  model_.run(*round.steps, {Role::kDecode, batch.rows, batch.run_count, program_.batch});
}

// A round that stores no recurrent state leaves the lanes ready for the same round again.
std::string RoundGraphs::fault_of(const Round& own, const Round& usual, Batch batch, size_t bytes) const {
  constexpr const char* kDoing = "comparing the plugin's own round with the default";
  for (BatchRun& run : std::span(batch.runs, batch.run_count)) run.defers = true;
  std::vector<uint64_t> tallies(program_.tally_reports.size() + 1);
  const size_t tally_bytes = program_.tally_reports.size() * sizeof(uint64_t);
  backend_.copy({tallies.data(), program_.tallies, tally_bytes});
  backend_.copy({program_.batch, &batch, bytes});

  const auto logits_of = [&](const Round& round) {
    const Rows& logits = program_.logits;
    const size_t row_bytes = logits.width * sizeof(float);
    std::vector<std::byte> all(batch.rows * row_bytes);
    backend_.clear(logits.data, size_t{batch.rows} * logits.stride * sizeof(float));
    launch(round, batch);
    backend_.copy({all.data(), logits.data, row_bytes, batch.rows, row_bytes, logits.stride * sizeof(float)});
    backend_.wait(kDoing);
    return all;
  };
  const auto seconds_of = [&](const Round& round) {
    const auto began = std::chrono::steady_clock::now();
    launch(round, batch);
    backend_.wait(kDoing);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  };
  // Three times over, so that a hitch does not decide it. Only graphs run steadily enough to tell.
  const auto is_slower = [&] {
    constexpr double kMarginSeconds = 50e-6;
    return own.graph && std::ranges::all_of(std::array{0, 1, 2}, [&](int /*attempt*/) {
             return seconds_of(own) > seconds_of(usual) + kMarginSeconds;
           });
  };
  const std::vector<std::byte> own_logits = logits_of(own);
  const char* fault = own_logits != logits_of(usual) ? "gives other logits" : is_slower() ? "is slower" : "";
  backend_.copy({program_.tallies, tallies.data(), tally_bytes});
  backend_.wait(kDoing);
  return fault;
}

}  // namespace tf::sdk
