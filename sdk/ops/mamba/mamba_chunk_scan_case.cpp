#include <algorithm>
#include <array>

#include "sdk/contract/op.h"
#include "sdk/contract/sums.h"
#include "sdk/ops/mamba/chunk_scan.h"

namespace tf::sdk::contract {
namespace {

constexpr uint32_t kState = MambaChunkScan::kStateSize;

// n: heads * head_dim; variant: head_dim. Each run's earlier steps go first, as pieces of their own, so the rows under
// test start from a stored state and from steps to replay.
class ChunkScan {
 public:
  ChunkScan(Trial& trial, uint32_t stream_rows)
      : trial_(trial),
        inner_(trial.shape().n),
        head_dim_(trial.shape().variant),
        heads_(inner_ / head_dim_),
        groups_(heads_ % 16 == 0 ? 8 : 2 - heads_ % 2),
        timings_at_(inner_ + 2 * groups_ * kState),
        windows_(place_windows(trial, stream_rows)),
        steps_(trial, windows_, positions(), timings_at_ + 4 * heads_, inner_),
        skip_(trial.random("skip", 1, heads_, -2, 2).values) {
    // From no memory at all to a long one.
    for (uint32_t i = 0; i < steps_.table.rows * heads_; ++i) {
      float* timing = &steps_.table[i / heads_][timings_at_ + 4 * (i % heads_)];
      timing[0] = std::exp(timing[0] - 2);
      timing[1] = std::exp(-timing[0] * std::exp(static_cast<float>(i % heads_ * 3 % 11) - 4));
    }
    if (trial.exact_sums()) make_exact();
  }

  void run() {
    const Tensor output = trial_.output(trial_.shape().rows, inner_, Layout::kOpenRows);
    const Tensor states = trial_.state({lane_count(windows_), inner_ * kState, NAN}, Layout::kOpenRows);
    std::vector<Window> earlier;
    for (const Window& window : windows_) {
      if (window.position == 0) continue;
      const uint32_t first_row = earlier.empty() ? 0 : earlier.back().first_row + earlier.back().rows;
      earlier.push_back({.lane = window.lane, .first_row = first_row, .rows = window.position});
    }
    const size_t earlier_bytes = (earlier.back().first_row + earlier.back().rows) * output.row_bytes();
    const Piece first = piece(earlier, states, {static_cast<float*>(trial_.scratch(earlier_bytes)), inner_});
    const Piece second = piece(windows_, states, as_rows(output));
    trial_.run([&] {
      launch_op(trial_, first.pass, first.op);
      launch_op(trial_, second.pass, second.op);
    });

    Table got = trial_.read(output);
    const std::vector<bool> spoiled = check_spoiled(got);
    trial_.check(got, {.precision = precision(), .cost = 8.0 * kState, .by_column = true},
                 [&, channel = Channel()](uint32_t row, uint32_t index) mutable {
                   const Window& window = window_of(windows_, row);
                   if (spoiled[window.lane * inner_ + index]) return Expected{};
                   return read_out(channel, window, index, window.position + row - window.first_row);
                 });
  }

 private:
  struct Piece {
    Pass pass;
    MambaChunkScan op;
  };

  // One channel's recurrence in float64, and the same over its terms' sizes.
  struct Channel {
    const Window* window = nullptr;
    uint32_t index = 0;
    uint32_t next_position = 0;
    std::array<double, kState> state{};
    std::array<double, kState> size{};
  };

  // Every third stream starts at position 0.
  static std::vector<Window> place_windows(const Trial& trial, uint32_t stream_rows) {
    std::vector<Window> all = windows(trial, stream_rows);
    for (Window& window : all) {
      window.position = (window.stream % 3 == 1 ? 0 : (21 + 11 * window.stream) % 40) + window.earlier;
      window.replay_rows = window.position % kPrefillChunk;
    }
    return all;
  }

  std::vector<uint32_t> positions() const {
    std::vector<uint32_t> all(windows_.size());
    std::ranges::transform(windows_, all.begin(), &Window::position);
    return all;
  }

  uint32_t b_column(uint32_t head) const { return inner_ + head / (heads_ / groups_) * kState; }
  uint32_t c_column(uint32_t head) const { return b_column(head) + groups_ * kState; }

  // Half a read-out's large products, its small ones, which are twice as many and at most 2^-8 each, and their sum.
  // Then its decay, the chunk's own three products, the skip term, and the other half.
  static Precision precision() {
    const double read_out = tensor_core_depth(kState / 2.0) + 0x1p-7 * tensor_core_depth(kState) + 1;
    return {Type::kF32, read_out + 1 + tensor_core_depth(3 * kPrefillChunk) + 2};
  }

  // Nothing decays, the first step makes every state 37, and each C cancels.
  void make_exact() {
    const std::vector<float> state(kState, 37);
    skip_.assign(heads_, 0);
    for (uint32_t step = 0; step < steps_.table.rows; ++step) {
      const std::span<float> row = steps_.table[step];
      const std::vector<float> c = exact_dot(trial_, state, step, precision(), 0x1p15F);
      std::ranges::fill(row, 1.0F);
      std::ranges::fill(row.first(inner_), step == 0 ? 1.0F : 0.0F);
      for (uint32_t head = 0; head < heads_; ++head) {
        std::ranges::copy(state, &row[b_column(head)]);
        std::ranges::copy(c, &row[c_column(head)]);
      }
    }
  }

  Piece piece(const std::vector<Window>& runs, const Tensor& states, const Rows& output) {
    Batch batch = batch_of(runs);
    Table steps(0, steps_.table.width);
    for (size_t i = 0; i < runs.size(); ++i) {
      const uint32_t end = runs[i].position + runs[i].rows;
      batch.runs[i].unstored_steps = end % kPrefillChunk;
      for (uint32_t position = runs[i].position - runs[i].replay_rows; position < end; ++position, ++steps.rows) {
        std::ranges::copy(steps_.at(runs[i], position), std::back_inserter(steps.values));
      }
    }
    MambaChunkScan op{{.steps = as_rows(trial_.input(steps, Layout::kOpenRows)),
                       .heads = heads_,
                       .head_dim = head_dim_,
                       .groups = groups_,
                       .state_size = kState,
                       .skip = trial_.input(skip_),
                       .state = as_rows(states),
                       .output = output}};
    const size_t bytes = MambaChunkScan::most_chunks(steps.rows, runs.size()) * op.chunk_bytes();
    op.chunks = static_cast<std::byte*>(trial_.scratch(bytes, 0xFF));
    return {pass_of(trial_, Role::kPrefill, batch), op};
  }

  // Holds the channels that have a non-finite x to the case's rule, and clears them. Gives which, by lane.
  std::vector<bool> check_spoiled(Table& got) const {
    std::vector<bool> spoiled(size_t{lane_count(windows_)} * inner_);
    for (const Window& window : windows_) {
      for (uint32_t index = 0; index < inner_; ++index) {
        bool seen = false;
        for (uint32_t i = 0; i < window.rows; ++i) {
          seen = seen || !std::isfinite(steps_.at(window, window.position + i)[index]);
          if (seen && std::isfinite(got[window.first_row + i][index]))
            throw Failure("a non-finite x leaves a finite output");
        }
        spoiled[window.lane * inner_ + index] = seen;
        for (uint32_t i = 0; seen && i < window.rows; ++i) got[window.first_row + i][index] = 0;
      }
    }
    return spoiled;
  }

  // A term passes two products of split operands, each of which loses under 2^-16 of either side and their low parts'
  // product. It is rounded in the dot of B and C, with each step's decay, and in each chunk's sums.
  Expected read_out(Channel& channel, const Window& window, uint32_t index, uint32_t position) const {
    if (channel.window != &window || channel.index != index || channel.next_position > position + 1)
      channel = {&window, index};
    const uint32_t head = index / head_dim_;
    for (; channel.next_position <= position; ++channel.next_position) {
      const std::span<const float> step = steps_.at(window, channel.next_position);
      const double push = double{step[timings_at_ + 4 * head]} * step[index];
      const double decay = step[timings_at_ + 4 * head + 1];
      for (uint32_t i = 0; i < kState; ++i) {
        channel.state[i] = decay * channel.state[i] + push * step[b_column(head) + i];
        channel.size[i] = decay * channel.size[i] + std::fabs(push * step[b_column(head) + i]);
      }
    }
    const std::span<const float> step = steps_.at(window, position);
    Expected y;
    y.add(double{skip_[head]} * step[index]);
    for (uint32_t i = 0; i < kState; ++i) {
      y.want += channel.state[i] * step[c_column(head) + i];
      y.mag += channel.size[i] * std::fabs(step[c_column(head) + i]);
    }
    const double chunks = divide_up(position + 1, kPrefillChunk);
    const double roundings = kState + 3 + position + chunks * (1 + tensor_core_depth(3 * kPrefillChunk));
    if (!trial_.exact_sums()) y.extra = (2 * 3 * 0x1p-16 + gamma(roundings)) * y.mag;
    return y;
  }

  Trial& trial_;
  const uint32_t inner_;
  const uint32_t head_dim_;
  const uint32_t heads_;
  const uint32_t groups_;
  const uint32_t timings_at_;
  const std::vector<Window> windows_;
  Steps steps_;  // as MambaConv leaves them
  std::vector<float> skip_;
};

}  // namespace

void add_mamba_chunk_scan_cases(Cases& cases) {
  Case entry{
      .name = "mamba_chunk_scan",
      .body = [](Trial& trial) { ChunkScan(trial, kOnePrompt).run(); },
      .kernels = {"mamba_prepare_chunks", "mamba_scan_chunks"},
      .served = {{70, 1024, kState, 64}, {2048, 8192, kState, 64}, {20, 480, kState, 80}, {40, 256, kState, 128}},
      .small = {{50, 48, kState, 16}, {11, 256, kState, 128}},
      .tiles = {.rows = {kPrefillChunk}},
      .accum = Type::kF32,
      .invariance = Invariance::kCut,
      .nan_rule = "a non-finite x spoils its own channel alone, from its chunk's first row at the earliest",
      .ops = {MambaChunkScan::kName}};
  cases.add(Where::kCuda, entry);
  entry.name += ".runs";
  entry.body = [](Trial& trial) { ChunkScan(trial, 19).run(); };
  entry.served = {{100, 1024, kState, 64}, {19 * kMaxLanes, 128, kState, 64}};
  entry.small = {{96, 48, kState, 16}};
  entry.invariance = Invariance::kNone;
  cases.add(Where::kCuda, entry);
}

}  // namespace tf::sdk::contract
