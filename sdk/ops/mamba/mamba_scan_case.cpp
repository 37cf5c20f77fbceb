#include <algorithm>

#include "sdk/contract/formula.h"
#include "sdk/contract/op.h"
#include "sdk/contract/sums.h"
#include "sdk/ops/mamba/scan.h"

namespace tf::sdk::contract {
namespace {

constexpr uint32_t kStreamRows = 16;

// n: heads * head_dim; k: the state's size; variant: head_dim. A window's state is given as it was some steps before
// its first row: a round replays those, and a prompt reads them as an earlier piece.
class Scan {
 public:
  Scan(Trial& trial, bool prompt, uint32_t stream_rows)
      : trial_(trial),
        prompt_(prompt),
        inner_(trial.shape().n),
        size_(trial.shape().k),
        head_dim_(trial.shape().variant),
        heads_(inner_ / head_dim_),
        groups_(heads_ % 16 == 0 ? 8 : 2 - heads_ % 2),
        conv_width_(inner_ + 2 * groups_ * size_),
        windows_(place_windows(stream_rows)),
        steps_(trial, windows_, past(), conv_width_ + heads_, conv_width_),
        dt_bias_(trial.random("dt_bias", 1, heads_, -5, 0).values),
        a_log_(trial.random("a_log", 1, heads_, -1, 2.5F).values),
        skip_(trial.random("skip", 1, heads_, -2, 2).values),
        before_(lane_count(windows_), inner_ * size_) {
    for (const Window& window : windows_) {
      if (window.position == past_of(window) || trial.exact_sums()) continue;
      std::ranges::copy(trial.random("state", 1, before_.width, -1, 1, window.stream).values,
                        before_[window.lane].begin());
    }
    if (trial.exact_sums()) make_exact();
    for (uint32_t i = 0; i < steps_.table.rows * heads_; ++i) timings_.push_back(timing(i / heads_, i % heads_));
  }

  void run() {
    const Tensor output = trial_.output(trial_.shape().rows, inner_, Layout::kOpenRows);
    const Table states = trial_.read(launch(output));

    trial_.check(output, {.precision = precision(), .cost = 8.0 * size_, .by_column = true},
                 [this, channel = Channel()](uint32_t row, uint32_t index) mutable {
                   const Window& window = window_of(windows_, row);
                   advance(channel, window, index, window.position + row - window.first_row);
                   return read_out(channel);
                 });

    // Where the stored state ends. A round stores it after its first row, or leaves it as it was.
    const auto stored = [&](const Window& window) {
      if (prompt_ || window.rows == 0) return window.position + window.rows;
      return defers(window) ? window.position - window.replay_rows : window.position + 1;
    };
    Table got(windows_.size(), states.width);
    for (size_t i = 0; i < windows_.size(); ++i) std::ranges::copy(states[windows_[i].lane], got[i].begin());
    const double cost = 8.0 * (past_of(windows_.front()) + (prompt_ ? windows_.front().rows : 1));
    trial_.check(got, {.name = "state", .cost = cost, .per_row = false},
                 [&, channel = Channel()](uint32_t i, uint32_t column) mutable {
                   advance(channel, windows_[i], column / size_, stored(windows_[i]) - 1);
                   return Expected{channel.state[column % size_], 0, channel.error[column % size_]};
                 });
  }

 private:
  // A head's step size and decay, as the kernel is given them.
  struct Timing {
    double size;
    double decay;
  };

  // One channel's recurrence in float64, with a running bound on the kernel's distance from it.
  struct Channel {
    const Window* window = nullptr;
    uint32_t index = 0;
    uint32_t next_position = 0;
    std::vector<double> state;
    std::vector<double> error;
  };

  // In a round stream 1 starts at position 0, the others have from 1 to 15 steps to replay, and with a lane to spare
  // one more only replays. Of prompts every third starts at 0, and the others resume at different positions.
  std::vector<Window> place_windows(uint32_t stream_rows) const {
    std::vector<Window> all = windows(trial_, stream_rows);
    if (!prompt_ && all.size() < kMaxLanes) all.push_back({.stream = 3, .first_row = trial_.shape().rows});
    for (Window& window : all) {
      const bool resumes = prompt_ ? window.stream % 3 != 0 : window.stream != 1;
      window.position = (resumes ? 100 + 7 * window.stream : 0) + window.earlier;
      if (!prompt_) window.replay_rows = (resumes ? 15 - window.stream % 8 * 2 : 0) + window.earlier;
    }
    return all;
  }

  bool defers(const Window& window) const { return !prompt_ && window.stream % 3 == 2; }

  uint32_t past_of(const Window& window) const { return prompt_ ? window.earlier : window.replay_rows; }

  std::vector<uint32_t> past() const {
    std::vector<uint32_t> counts(windows_.size());
    for (size_t i = 0; i < counts.size(); ++i) counts[i] = past_of(windows_[i]);
    return counts;
  }

  // CUDA: a thread's chain, a butterfly over 16 threads, and the skip term.
  Precision precision() const {
    return {Type::kF32, trial_.on_cuda() ? 4 * std::ceil(size_ / 64.0) + 4 + 1 : size_ + 3};
  }

  uint32_t b_column(uint32_t head) const { return inner_ + head / (heads_ / groups_) * size_; }
  uint32_t c_column(uint32_t head) const { return b_column(head) + groups_ * size_; }

  // Nothing decays, the first step makes every state 37, and each C cancels.
  void make_exact() {
    constexpr float kStep = 32;  // its softplus is exactly itself in fp32
    const std::vector<float> state(size_, 37);
    dt_bias_ = skip_ = std::vector<float>(heads_);
    a_log_.assign(heads_, -INFINITY);
    for (uint32_t step = 0; step < steps_.table.rows; ++step) {
      const std::span<float> row = steps_.table[step];
      const std::vector<float> c = exact_dot(trial_, state, step, precision(), 0x1p16F);
      std::ranges::fill(row, kStep);
      std::ranges::fill(row.first(inner_), step == 0 ? 1 / kStep : 0);
      for (uint32_t head = 0; head < heads_; ++head) {
        std::ranges::copy(state, &row[b_column(head)]);
        std::ranges::copy(c, &row[c_column(head)]);
      }
    }
  }

  Timing timing(uint32_t step, uint32_t head) const {
    const double size = formula::softplus(double{steps_.table[step][conv_width_ + head]} + dt_bias_[head]);
    return {round_to(Type::kF32, size), round_to(Type::kF32, std::exp(-std::exp(double{a_log_[head]}) * size))};
  }

  // Through `position`. What is kept takes a product and a sum, and what is added two products and the sum.
  void advance(Channel& channel, const Window& window, uint32_t index, uint32_t position) const {
    if (channel.window != &window || channel.index != index || channel.next_position > position + 1) {
      channel = {&window, index, window.position - past_of(window),
                 formula::widen(before_[window.lane].subspan(index * size_, size_)), std::vector<double>(size_)};
    }
    const uint32_t head = index / head_dim_;
    for (; channel.next_position <= position; ++channel.next_position) {
      const uint32_t step = steps_.index(window, channel.next_position);
      const Timing& now = timings_[step * heads_ + head];
      const double push = now.size * steps_.table[step][index];
      const float* b = &steps_.table[step][b_column(head)];
      const double kept_error = trial_.exact_sums() ? 0 : gamma(2);
      const double added_error = trial_.exact_sums() ? 0 : gamma(3);
      for (uint32_t i = 0; i < size_; ++i) {
        const double kept = now.decay * channel.state[i];
        channel.error[i] = now.decay * channel.error[i] * (1 + kept_error) + kept_error * std::fabs(kept) +
                           added_error * std::fabs(push * b[i]);
        channel.state[i] = kept + push * b[i];
      }
    }
  }

  Expected read_out(const Channel& channel) const {
    const std::span<const float> step = steps_.at(*channel.window, channel.next_position - 1);
    const uint32_t head = channel.index / head_dim_;
    const float* c = &step[c_column(head)];
    Expected y;
    y.add(double{skip_[head]} * step[channel.index]);
    for (uint32_t i = 0; i < size_; ++i) {
      y.add(channel.state[i] * c[i]);
      y.extra += channel.error[i] * std::fabs(c[i]);
    }
    return y;
  }

  // Returns the states.
  Tensor launch(const Tensor& output) {
    Table inputs(steps_.table.rows, conv_width_ + 4 * heads_);
    for (uint32_t step = 0; step < inputs.rows; ++step) {
      std::ranges::copy(steps_.table[step].first(conv_width_), inputs[step].begin());
      for (uint32_t head = 0; head < heads_; ++head) {
        inputs[step][conv_width_ + 4 * head] = timings_[step * heads_ + head].size;
        inputs[step][conv_width_ + 4 * head + 1] = timings_[step * heads_ + head].decay;
      }
    }
    // A lane whose steps start at position 0 holds another stream's leftovers.
    Table given = before_;
    for (const Window& window : windows_) {
      if (window.position == past_of(window)) std::ranges::fill(given[window.lane], NAN);
    }
    const Tensor states = trial_.state(given, Layout::kOpenRows);
    const MambaScan op{.steps = as_rows(trial_.input(inputs, Layout::kOpenRows)),
                       .heads = heads_,
                       .head_dim = head_dim_,
                       .groups = groups_,
                       .state_size = size_,
                       .skip = trial_.input(skip_),
                       .state = as_rows(states),
                       .output = as_rows(output),
                       .draft_state = static_cast<float*>(trial_.scratch(states.row_bytes(), 0xFF))};
    const Role role = prompt_ ? Role::kPrefill : Role::kDecode;
    const uint32_t earlier = prompt_ ? windows_.front().earlier : 0;
    Batch batch = batch_of(windows_);
    for (size_t i = 0; i < windows_.size(); ++i) {
      batch.runs[i].first_step += earlier;
      batch.runs[i].defers = defers(windows_[i]);
    }
    const Pass pass = pass_of(trial_, role, batch);
    const Window& first = windows_.front();
    const Pass earlier_piece =
        pass_of(trial_, role, batch_of({{.lane = first.lane, .rows = earlier, .position = first.position - earlier}}));
    MambaScan earlier_op = op;
    earlier_op.output.data = static_cast<float*>(trial_.scratch(earlier * output.row_bytes()));
    trial_.run([&] {
      if (earlier != 0) launch_op(trial_, earlier_piece, earlier_op);
      trial_.rig().finish();  // the kernel reads its state without waiting for its neighbour
      launch_op(trial_, pass, op);
    });
    return states;
  }

  Trial& trial_;
  const bool prompt_;
  const uint32_t inner_;
  const uint32_t size_;
  const uint32_t head_dim_;
  const uint32_t heads_;
  const uint32_t groups_;
  const uint32_t conv_width_;
  const std::vector<Window> windows_;
  Steps steps_;  // x, B, C, then a raw step size for each head
  std::vector<float> dt_bias_;
  std::vector<float> a_log_;
  std::vector<float> skip_;
  Table before_;                 // [lanes, heads * head_dim * state size]
  std::vector<Timing> timings_;  // [steps, heads]
};

}  // namespace

void add_mamba_scan_cases(Cases& cases) {
  const auto add = [&](Case entry) {
    cases.add(Where::kCuda, entry);
    entry.served.push_back({20, 21, 19, 7});
    entry.small.push_back({20, 21, 19, 7});
    cases.add(Where::kCpu, entry);
  };
  Case entry{.name = "mamba_scan.decode",
             .body = [](Trial& trial) { Scan(trial, false, kStreamRows).run(); },
             .kernels = {"mamba_scan_head<*>"},
             .served = {{20, 1024, 128, 64},
                        {1, 8192, 128, 64},
                        {256, 8192, 128, 64},
                        {20, 480, 132, 80},
                        {20, 256, 256, 128},
                        {20, 12, 16, 4}},
             .small = {{19, 40, 128, 20}, {3, 12, 16, 4}, {4, 128, 132, 128}},
             .tiles = {.rows = {8}, .k = {64, 4, 4}},
             .accum = Type::kF32,
             .invariance = Invariance::kRound,
             .ops = {MambaScan::kName}};
  add(entry);
  Case lanes = entry;
  lanes.name = "mamba_scan.lanes";
  lanes.body = [](Trial& trial) { Scan(trial, false, 1).run(); };
  lanes.served = {{kMaxLanes, 128, 128, 64}};
  lanes.small = {{9, 40, 128, 20}};
  lanes.tiles = {};
  cases.add(lanes);

  entry.name = "mamba_scan.prompt";
  entry.body = [](Trial& trial) { Scan(trial, true, kOnePrompt).run(); };
  entry.served[2].rows = 2048;
  entry.invariance = Invariance::kCut;
  add(entry);

  entry.name = "mamba_scan.pieces";
  entry.body = [](Trial& trial) { Scan(trial, true, kRaggedPrompts).run(); };
  entry.served = {{520, 128, 128, 64}, {kMaxPrefillRows, 128, 128, 64}, {256, 1024, 128, 64}};
  entry.small = {{141, 40, 128, 20}};
  entry.tiles = {};
  cases.add(entry);
}

}  // namespace tf::sdk::contract
