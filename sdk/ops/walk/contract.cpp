#include <algorithm>
#include <string>

#include "sdk/contract/cuda.h"
#include "sdk/contract/sums.h"
#include "sdk/ops/candidates/contract.h"
#include "sdk/ops/walk/cpu.h"
#include "sdk/ops/walk/formula.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/walk/cuda.h"
#endif

namespace tf::sdk::contract {
namespace {

constexpr float kScale = 8;
constexpr float kLeastLength = 1e-4F;

// A node's token is its number in its lane, so a path shows which nodes were taken. k: the factors' width; n = 1 makes
// them shorter than kLeastLength.
class Walk {
 public:
  explicit Walk(Trial& trial) : trial_(trial), grid_(grid_of(trial)), runs_(windows_of_lanes(trial, grid_.slots + 1)) {
    const uint32_t width = trial.shape().k;
    const float size = trial.shape().n == 0 ? 1 : 1e-6F;
    start_ = rows_of_lanes(trial, "start", grid_.slots + 1, width, size);
    in_ = rows_of_lanes(trial, "in", grid_.nodes(), width, size, true);
    out_ = rows_of_lanes(trial, "out", grid_.nodes(), width, size);
    // The dot product's chain and butterfly. The lengths have the same, halved by their roots; then 5 steps more.
    const double depth = trial.on_cuda() ? std::ceil(width / 32.0) + 5 : width;
    precision_ = {Type::kF32, depth, trial.on_cuda() ? depth + 5 : 1};
    for (Window& window : runs_) window.position = 1 + 1000 * window.stream;
    for (uint32_t node = 0; node < in_.rows; ++node) tokens_.push_back(static_cast<int32_t>(node % grid_.nodes()));
    if (!trial.exact_sums()) return;
    for (Table* from : {&start_, &out_}) std::ranges::fill(from->values, 1.0F);
    for (uint32_t node = 0; node < in_.rows; ++node)
      std::ranges::copy(exact_dot(trial, out_[0], node, precision_), in_[node].begin());
  }

  void run() {
    const Tensor scores = trial_.output(in_.rows / grid_.candidates, grid_.candidates);
    const Tensor paths = trial_.output(trial_.shape().rows, grid_.slots, Layout::kInts);
    launch(scores, paths);
    const Table found = trial_.read(scores);
    const Table taken = trial_.read(paths);
    trial_.judge(taken, grid_.nodes(), [&](uint32_t lane) { return judge_path(lane, found, taken[lane]); });
    check_lanes(trial_, scores, {.name = "scores", .precision = precision_},
                [&](uint32_t row) { return expect_scores(row, taken); });
  }

 private:
  static tf_sampling sampling_of(const Window& window) {
    return {TF_SAMPLING_SIZE, 0, static_cast<float>(window.stream % 3) / 2, 1, 0, window.stream};
  }

  void launch(const Tensor& scores, const Tensor& paths) {
    const Tensor start = trial_.input(start_, Layout::kOpenRows);
    const Tensor in = trial_.input(in_, Layout::kOpenRows);
    const Tensor out = trial_.input(out_, Layout::kOpenRows);
#ifdef TF_WITH_CUDA
    if (trial_.on_cuda()) {
      cuda::Batch batch = batch_of(runs_);
      for (size_t i = 0; i < runs_.size(); ++i) {
        batch.runs[i].temperature = sampling_of(runs_[i]).temperature;
        batch.runs[i].seed = sampling_of(runs_[i]).seed;
      }
      run_op(trial_, pass_of(trial_, cuda::Role::kDecode, batch),
             cuda::Walk{grid_, trial_.input(tokens_), as_rows(start), as_rows(in), as_rows(out), kScale, kLeastLength,
                        scores.as<float>(), paths.as<int32_t>()});
      return;
    }
#endif
    trial_.run([&] {
      const size_t nodes = grid_.nodes();
      for (size_t i = 0; i < runs_.size(); ++i) {
        cpu::walk({{&tokens_[i * nodes], nodes},
                   start[runs_[i].first_row],
                   in.cpu().slice(i * nodes, nodes),
                   out.cpu().slice(i * nodes, nodes),
                   kScale,
                   kLeastLength},
                  sampling_of(runs_[i]), runs_[i].position + 1, {scores.as<float>() + i * nodes, nodes},
                  {paths.as<int32_t>() + i * grid_.slots, grid_.slots});
      }
    });
  }

  std::string judge_path(uint32_t lane, const Table& scores, std::span<const float> path) const {
    // Two merits, each under 32 in size and off by two logarithms' 2 roundings and 2 more.
    constexpr double kSlack = 2 * 32 * 6 * kRound;
    const tf_sampling sampling = sampling_of(runs_[lane]);
    for (uint32_t slot = 0; slot < grid_.slots; ++slot) {
      const auto merit = [&](uint32_t rank) {
        const uint64_t key =
            mix(position_key(sampling.seed, runs_[lane].position + 1 + slot) ^ (slot * grid_.candidates + rank));
        return std::fmax(
            formula::walk_merit(scores[lane * grid_.slots + slot][rank], sampling.temperature, gumbel(key)), -HUGE_VAL);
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
      expected.push_back(
          {formula::walk_score(from, formula::widen(in_[row * grid_.candidates + rank]), kScale, kLeastLength),
           kScale});
    }
    return expected;
  }

  Trial& trial_;
  NodeGrid grid_;
  std::vector<Window> runs_;
  Table start_;
  Table in_;
  Table out_;
  std::vector<int32_t> tokens_;
  Precision precision_;
};

}  // namespace

void add_walk_cases(Cases& cases) {
  Case entry{.name = "walk",
             .body = [](Trial& trial) { Walk(trial).run(); },
             .kernels = {"walk_slots"},
             .served = {{16, 0, 1024, 78}, {3, 1, 35, 43}, {1, 0, 128, 12}},
             .small = {{3, 0, 35, 43}, {2, 0, 1024, 78}, {1, 1, 35, 12}},
             .tiles = {.k = {32}},
             .accum = Type::kF64,
             .invariance = Invariance::kRound};
  cases.add(Where::kCpu, entry);
  entry.accum = Type::kF32;
  cases.add(Where::kCuda, entry);
}

}  // namespace tf::sdk::contract
