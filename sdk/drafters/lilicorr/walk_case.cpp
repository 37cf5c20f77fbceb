#include <algorithm>
#include <string>

#include "sdk/contract/formula.h"
#include "sdk/contract/op.h"
#include "sdk/contract/sums.h"
#include "sdk/drafters/lilicorr/lane_cases.h"
#include "sdk/drafters/lilicorr/walk.h"

namespace tf::sdk::contract {
namespace {

constexpr float kScale = 8;
constexpr float kLeastLength = 1e-4F;

double score_of(formula::View from, formula::View to) {
  const auto length = [](formula::View factor) {
    return std::fmax(std::sqrt(formula::dot(factor, factor)), kLeastLength);
  };
  return kScale * formula::dot(from, to) / (length(from) * length(to));
}

// A node's token is its number in its lane, so a path shows which nodes were taken. k: the factors' width; n = 1 makes
// them shorter than kLeastLength.
class WalkTrial {
 public:
  explicit WalkTrial(Trial& trial)
      : trial_(trial), grid_(grid_of(trial)), runs_(windows_of_lanes(trial, grid_.slots + 1)) {
    const uint32_t width = trial.shape().k;
    const float size = trial.shape().n == 0 ? 1 : 1e-6F;
    start_ = rows_of_lanes(trial, "start", grid_.slots + 1, width, size);
    in_ = rows_of_lanes(trial, "in", grid_.nodes(), width, size, true);
    out_ = rows_of_lanes(trial, "out", grid_.nodes(), width, size);
    // The dot product's chain and butterfly. The lengths have the same, halved by their roots; then 5 steps more.
    const double depth = trial.on_cuda() ? std::ceil(width / 32.0) + 5 : width;
    precision_ = {Type::kF32, depth, trial.on_cuda() ? depth + 5 : 1};
    for (Window& window : runs_) window.position = 1 + 1000 * window.stream;
    batch_ = batch_of(runs_);
    for (size_t i = 0; i < runs_.size(); ++i) {
      batch_.runs[i].temperature = static_cast<float>(runs_[i].stream % 3) / 2;
      batch_.runs[i].seed = runs_[i].stream;
    }
    for (uint32_t node = 0; node < in_.rows; ++node) tokens_.push_back(static_cast<int32_t>(node % grid_.nodes()));
    if (!trial.exact_sums()) return;
    for (Table* from : {&start_, &out_}) std::ranges::fill(from->values, 1.0F);
    for (uint32_t node = 0; node < in_.rows; ++node)
      std::ranges::copy(exact_dot(trial, out_[0], node, precision_), in_[node].begin());
  }

  void run() {
    const Tensor scores = trial_.output(in_.rows / grid_.candidates, grid_.candidates);
    const Tensor paths = trial_.output(trial_.shape().rows, grid_.slots, Layout::kInts);
    const auto input = [&](const Table& table) { return as_rows(trial_.input(table, Layout::kOpenRows)); };
    run_op(trial_, pass_of(trial_, Role::kDecode, batch_),
           Walk{grid_, trial_.input(tokens_), input(start_), input(in_), input(out_), kScale, kLeastLength,
                scores.as<float>(), paths.as<int32_t>(),
                static_cast<float*>(trial_.scratch(sizeof(float) * in_.rows * kMaxCandidates, 0xFF))});
    const Table found = trial_.read(scores);
    const Table taken = trial_.read(paths);
    trial_.judge(taken, grid_.nodes(), [&](uint32_t lane) { return judge_path(lane, found, taken[lane]); });
    check_lanes(trial_, scores, {.name = "scores", .precision = precision_},
                [&](uint32_t row) { return expect_scores(row, taken); });
  }

 private:
  std::string judge_path(uint32_t lane, const Table& scores, std::span<const float> path) const {
    // Two merits, each under 32 in size and off by two logarithms' 2 roundings and 2 more.
    constexpr double kSlack = 2 * 32 * 6 * kRound;
    const BatchRun& run = batch_.runs[lane];
    for (uint32_t slot = 0; slot < grid_.slots; ++slot) {
      const auto merit = [&](uint32_t rank) {
        const uint64_t key = mix(position_key(run.seed, run.position + 1 + slot) ^ (slot * grid_.candidates + rank));
        return std::fmax(scores[lane * grid_.slots + slot][rank] + double{run.temperature} * gumbel(key) / 2,
                         -HUGE_VAL);
      };
      const double chosen = double{path[slot]} - slot * grid_.candidates;
      if (chosen < 0 || chosen >= grid_.candidates)
        return "slot " + std::to_string(slot) + " took no candidate of its own";
      for (uint32_t rank = 0; rank < grid_.candidates; ++rank) {
        if (merit(rank) > merit(static_cast<uint32_t>(chosen)) + kSlack)
          return "slot " + std::to_string(slot) + " passed over a better candidate";
      }
    }
    return {};
  }

  // `row` counts slots over all lanes.
  std::vector<Expected> expect_scores(uint32_t row, const Table& paths) const {
    const uint32_t lane = row / grid_.slots;
    const uint32_t slot = row % grid_.slots;
    const formula::Values from =
        formula::widen(slot == 0 ? start_[runs_[lane].first_row]
                                 : out_[lane * grid_.nodes() + static_cast<uint32_t>(paths[lane][slot - 1])]);
    std::vector<Expected> expected;
    for (uint32_t rank = 0; rank < grid_.candidates; ++rank) {
      // No cosine's terms add up to more than 1.
      expected.push_back({score_of(from, formula::widen(in_[row * grid_.candidates + rank])), kScale});
    }
    return expected;
  }

  Trial& trial_;
  NodeGrid grid_;
  std::vector<Window> runs_;
  Batch batch_{};
  Table start_;
  Table in_;
  Table out_;
  std::vector<int32_t> tokens_;
  Precision precision_;
};

}  // namespace

void add_walk_cases(Cases& cases) {
  Case entry{.name = "walk",
             .body = [](Trial& trial) { WalkTrial(trial).run(); },
             .kernels = {"score_links", "walk_slots"},
             .served = {{32, 0, 1024, 78}, {3, 1, 35, 43}, {1, 0, 128, 12}},
             .small = {{3, 0, 35, 43}, {2, 0, 1024, 78}, {1, 1, 35, 12}},
             .tiles = {.k = {32}},
             .accum = Type::kF64,
             .invariance = Invariance::kRound,
             .ops = {Walk::kName}};
  cases.add(Where::kCpu, entry);
  entry.accum = Type::kF32;
  cases.add(Where::kCuda, entry);
}

}  // namespace tf::sdk::contract
