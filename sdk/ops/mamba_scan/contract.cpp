#include <algorithm>

#include "sdk/contract/cuda.h"
#include "sdk/contract/rig.h"
#include "sdk/contract/streams.h"
#include "sdk/contract/sums.h"
#include "sdk/ops/formula.h"
#include "sdk/ops/mamba_scan/cpu.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/mamba_scan/cuda.h"
#endif

namespace tf::sdk::contract {
namespace {

constexpr uint32_t kStreamRows = 16;

// n: heads * head_dim; k: the state's size; variant: head_dim. A window's state is given as it was some steps before
// its first row: a round replays those, and a prompt reads them as an earlier piece.
class Scan {
 public:
  Scan(Trial& trial, bool prompt)
      : trial_(trial),
        prompt_(prompt),
        inner_(trial.shape().n),
        size_(trial.shape().k),
        head_dim_(trial.shape().variant),
        heads_(inner_ / head_dim_),
        groups_(heads_ % 16 == 0 ? 8 : 2 - heads_ % 2),
        conv_width_(inner_ + 2 * groups_ * size_),
        windows_(place_windows()),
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
    const Table states = trial_.read(trial_.on_cuda() ? run_on_cuda(output) : run_on_cpu(output));

    trial_.check(output, {.precision = precision(), .cost = 8.0 * size_, .by_column = true},
                 [this, channel = Channel()](uint32_t row, uint32_t index) mutable {
                   const Window& window = window_of(windows_, row);
                   advance(channel, window, index, window.position + row - window.first_row);
                   return read_out(channel);
                 });

    // Where the stored state ends. On CUDA a round stores it after its first row, or leaves it as it was.
    const auto stored = [&](const Window& window) {
      if (!trial_.on_cuda() || prompt_) return window.position + window.rows;
      return defers(window) ? window.position - window.replay_rows : window.position + 1;
    };
    Table got(windows_.size(), states.width);
    for (size_t i = 0; i < windows_.size(); ++i) std::ranges::copy(states[windows_[i].lane], got[i].begin());
    const double cost = 8.0 * (past_of(windows_.front()) + (trial_.on_cuda() && !prompt_ ? 1 : windows_.front().rows));
    trial_.check(got, {.name = "state", .cost = cost, .per_row = false},
                 [&, channel = Channel()](uint32_t i, uint32_t column) mutable {
                   advance(channel, windows_[i], column / size_, stored(windows_[i]) - 1);
                   return Expected{channel.state[column % size_], 0, channel.error[column % size_]};
                 });
  }

 private:
  // A head's step size and decay, and the relative errors that they reach the recurrence with.
  struct Timing {
    double size;
    double decay;
    double size_error = 0;
    double decay_error = 0;
  };

  // One channel's recurrence in float64, with a running bound on the kernel's distance from it.
  struct Channel {
    const Window* window = nullptr;
    uint32_t index = 0;
    uint32_t next_position = 0;
    std::vector<double> state;
    std::vector<double> error;
  };

  // Stream 1 starts at position 0; the others have from 1 to 15 steps to replay.
  std::vector<Window> place_windows() const {
    std::vector<Window> all = windows(trial_, prompt_ ? kOnePrompt : kStreamRows);
    for (Window& window : all) {
      const bool resumes = !prompt_ && window.stream != 1;
      window.position = (resumes ? 100 : 0) + window.earlier;
      if (!prompt_) window.replay_rows = (resumes ? 15 - 2 * window.stream : 0) + window.earlier;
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

  // CUDA is given both. The CPU works them out: a sum, exp, log1p and a sum; then exp, a product and exp.
  Timing timing(uint32_t step, uint32_t head) const {
    const double raw = double{steps_.table[step][conv_width_ + head]} + dt_bias_[head];
    const double size = formula::softplus(raw);
    const double exponent = -std::exp(double{a_log_[head]}) * size;
    if (trial_.on_cuda()) return {round_to(Type::kF32, size), round_to(Type::kF32, std::exp(exponent))};
    const double rounds = std::fabs(raw) + 2 + 2 + 1;
    return {size, std::exp(exponent), gamma(rounds), gamma(-exponent * (rounds + 3) + 2)};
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
      const double kept_error = trial_.exact_sums() ? 0 : now.decay_error + gamma(2);
      const double added_error = trial_.exact_sums() ? 0 : now.size_error + gamma(3);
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

  Tensor run_on_cpu(const Tensor& output) {
    const auto vector = [&](const std::vector<float>& values) {
      return Vector{Format::kF32, heads_, reinterpret_cast<const std::byte*>(values.data())};
    };
    Mamba mamba;
    mamba.heads = heads_;
    mamba.head_dim = head_dim_;
    mamba.groups = groups_;
    mamba.state_size = size_;
    mamba.dt_bias = vector(dt_bias_);
    mamba.a_log = vector(a_log_);
    mamba.skip = vector(skip_);
    const cpu::MambaScan scan(mamba);
    const Tensor inputs = trial_.input(steps_.table);
    const Tensor states = trial_.state(before_);
    trial_.run([&] {
      for (const Window& window : windows_) {
        float* state = states[window.lane].data();
        for (uint32_t at = window.position - past_of(window); at < window.position + window.rows; ++at) {
          const float* step = inputs[steps_.index(window, at)].data();
          float* y = output[window.first_row + std::max(at, window.position) - window.position].data();
          for (uint32_t head = 0; head < heads_; ++head) scan.step(head, step, step + conv_width_, state, state, y);
        }
      }
    });
    return states;
  }

#ifdef TF_WITH_CUDA
  Tensor run_on_cuda(const Tensor& output) {
    Table inputs(steps_.table.rows, conv_width_ + 4 * heads_);
    for (uint32_t step = 0; step < inputs.rows; ++step) {
      std::ranges::copy(steps_.table[step].first(conv_width_), inputs[step].begin());
      for (uint32_t head = 0; head < heads_; ++head) {
        inputs[step][conv_width_ + 4 * head] = timings_[step * heads_ + head].size;
        inputs[step][conv_width_ + 4 * head + 1] = timings_[step * heads_ + head].decay;
      }
    }
    // A lane at position 0 holds another stream's leftovers.
    Table given = before_;
    for (const Window& window : windows_) {
      if (window.position == 0 || prompt_) std::ranges::fill(given[window.lane], NAN);
    }
    const Tensor states = trial_.state(given, Layout::kOpenRows);
    const cuda::MambaScan op{as_rows(trial_.input(inputs, Layout::kOpenRows)),
                             heads_,
                             head_dim_,
                             groups_,
                             size_,
                             trial_.input(skip_),
                             as_rows(states),
                             as_rows(output)};
    const cuda::Role role = prompt_ ? cuda::Role::kPrompt : cuda::Role::kDecode;
    const uint32_t earlier = prompt_ ? windows_.front().earlier : 0;
    cuda::Batch batch = batch_of(windows_);
    batch.runs[0].first_step = earlier;
    for (size_t i = 0; i < windows_.size(); ++i) batch.runs[i].defers = defers(windows_[i]);
    const cuda::Pass pass = pass_of(trial_, role, batch);
    const cuda::Pass earlier_piece =
        pass_of(trial_, role, batch_of({{.lane = windows_.front().lane, .rows = earlier}}));
    cuda::MambaScan earlier_op = op;
    earlier_op.output.data = static_cast<float*>(trial_.scratch(earlier * output.row_bytes()));
    trial_.run([&] {
      if (earlier != 0) cuda::run(queue(trial_), earlier_piece, earlier_op);
      trial_.rig().finish();  // the kernel reads its state without waiting for its neighbour
      cuda::run(queue(trial_), pass, op);
    });
    return states;
  }
#else
  static Tensor run_on_cuda(const Tensor& output) { return output; }
#endif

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
  Case entry{.name = "mamba_scan",
             .body = [](Trial& trial) { Scan(trial, false).run(); },
             .kernels = {"mamba_scan_head<*>"},
             .served = {{20, 1024, 128, 64},
                        {1, 8192, 128, 64},
                        {128, 8192, 128, 64},
                        {20, 480, 132, 80},
                        {20, 256, 256, 128},
                        {20, 12, 16, 4}},
             .small = {{19, 40, 128, 20}, {3, 12, 16, 4}, {4, 128, 132, 128}},
             .tiles = {.rows = {8}, .k = {64, 4, 4}},
             .accum = Type::kF32,
             .invariance = Invariance::kRound};
  cases.add(Where::kCpu, entry);
  entry.name = "mamba_scan.decode";
  cases.add(Where::kCuda, entry);
  entry.name = "mamba_scan.prompt";
  entry.body = [](Trial& trial) { Scan(trial, true).run(); };
  entry.served[2].rows = 2048;
  entry.invariance = Invariance::kCut;
  cases.add(Where::kCuda, entry);
}

}  // namespace tf::sdk::contract
