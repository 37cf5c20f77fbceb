#include <algorithm>
#include <array>
#include <utility>

#include "sdk/contract/formula.h"
#include "sdk/contract/op.h"
#include "sdk/ops/mamba/conv.h"

namespace tf::sdk::contract {
namespace {

// n: the channels; k: the taps; variant: the heads.
class Conv {
 public:
  Conv(Trial& trial, bool prompt, uint32_t stream_rows)
      : trial_(trial),
        prompt_(prompt),
        channels_(trial.shape().n),
        taps_(trial.shape().k),
        history_(std::max(taps_, kConvTaps) - 1),
        heads_(trial.shape().variant),
        windows_(place_windows(stream_rows)),
        raw_(trial, windows_, past(), channels_ + heads_, channels_),
        weights_(trial.random("weights", channels_, taps_, -1, 1)),
        bias_(trial.random("bias", 1, channels_ + heads_, -1, 1).values),
        rates_(trial.random("rates", 1, heads_, -2, -0.01F).values) {
    // Step sizes from a few thousandths to past where softplus is the identity.
    for (uint32_t head = 0; head < heads_; ++head) bias_[channels_ + head] += head % 4 == 3 ? 20 : -4;
    if (trial.exact_sums()) make_exact();
  }

  void run() {
    constexpr uint32_t kFirstColumn = 12;
    Table projected(trial_.shape().rows, kFirstColumn + channels_ + heads_, NAN);
    std::vector<std::pair<const Window*, uint32_t>> steps;
    for (const Window& window : windows_) {
      for (uint32_t at = window.position - window.replay_rows; at < window.position + window.rows; ++at) {
        steps.emplace_back(&window, at);
        if (at < window.position) continue;
        std::ranges::copy(raw_.at(window, at), &projected[window.first_row + at - window.position][kFirstColumn]);
      }
    }
    Table taps(channels_, history_ + 1);
    for (uint32_t c = 0; c < channels_; ++c) std::ranges::copy(weights_[c], taps[c].last(taps_).begin());
    Table rings(lane_count(windows_) * ring_length(), channels_ + heads_, kUnused);
    for (const Window& window : windows_) save(rings, window, window.position - past_of(window), window.position);
    const Tensor ring = trial_.state(rings, Layout::kOpenRows);
    const Tensor output = trial_.output(steps.size(), channels_ + 4 * heads_, Layout::kOpenRows);
    Batch batch = batch_of(windows_);
    for (size_t i = 0; i < windows_.size(); ++i) batch.runs[i].unstored_steps = unstored(windows_[i]);
    run_op(trial_, pass_of(trial_, prompt_ ? Role::kPrefill : Role::kDecode, batch),
           MambaConv{.projected = as_rows(trial_.input(projected, Layout::kOpenRows)),
                     .first_column = kFirstColumn,
                     .channels = channels_,
                     .heads = heads_,
                     .tap_count = taps.width,
                     .taps = trial_.input(taps.values),
                     .bias = trial_.input(bias_),
                     .decay_rate = trial_.input(rates_),
                     .ring = {ring.as<float>(), ring_length(), ring.width, ring.stride()},
                     .steps = as_rows(output)});

    const Table got = trial_.read(output);
    Table own(0, got.width);
    for (size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].second < steps[i].first->position) continue;
      own.values.insert(own.values.end(), got[i].begin(), got[i].end());
      ++own.rows;
    }
    trial_.check(own, {.cost = kCost}, [&](uint32_t row, uint32_t column) {
      const Window& window = window_of(windows_, row);
      return expected(window, window.position + row - window.first_row, column);
    });
    if (own.rows != got.rows) {
      trial_.check(got, {.name = "steps", .cost = kCost, .per_row = false}, [&](uint32_t step, uint32_t column) {
        return expected(*steps[step].first, steps[step].second, column);
      });
    }
    // A round saves all its rows, and a piece those that the next one needs.
    for (const Window& window : windows_) {
      const uint32_t end = window.position + window.rows;
      save(rings, window, prompt_ ? end - std::min(window.rows, history_ + unstored(window)) : window.position, end);
    }
    trial_.check(ring, {.name = "ring", .precision = {Type::kExact}, .per_row = false},
                 [&](uint32_t row, uint32_t column) { return Expected{rings[row][column]}; });
  }

 private:
  static constexpr float kUnused = 1e30F;

  // Streams stand far along (in a round with the most rows to replay), at the start, and just past it; a lone prompt is
  // at the start. In a round with a lane to spare, one more only replays.
  std::vector<Window> place_windows(uint32_t stream_rows) const {
    constexpr std::array<uint32_t, 4> kStarts = {1007, 0, 2, 65};
    std::vector<Window> all = windows(trial_, stream_rows);
    if (!prompt_ && all.size() < kMaxLanes) all.push_back({.stream = 3, .first_row = trial_.shape().rows});
    const bool alone = stream_rows == kOnePrompt && !trial_.exact_sums();
    for (Window& window : all) {
      window.position = (alone ? 0 : kStarts[(window.stream + window.stream / 8) % 4]) + window.earlier;
      window.replay_rows = prompt_ ? window.position % kPrefillChunk
                                   : std::min(window.position, (kMaxWindowRows - 1) >> window.stream % 8);
    }
    return all;
  }

  uint32_t unstored(const Window& window) const {
    return prompt_ ? (window.position + window.rows) % kPrefillChunk : 0;
  }
  uint32_t past_of(const Window& window) const { return std::min(window.position, window.replay_rows + history_); }

  std::vector<uint32_t> past() const {
    std::vector<uint32_t> counts(windows_.size());
    std::ranges::transform(windows_, counts.begin(), [&](const Window& window) { return past_of(window); });
    return counts;
  }

  // Any four inputs in a row are these, in some order.
  void make_exact() {
    constexpr std::array<float, 4> kTerms = {0x1p20F + 3, 5, -0x1p20F, 13};
    weights_ = Table(channels_, taps_);
    for (uint32_t c = 0; c < channels_; ++c) std::ranges::fill(weights_[c].last(kTerms.size()), 1.0F);
    std::fill_n(bias_.begin(), channels_, 0.0F);
    for (uint32_t step = 0; step < raw_.table.rows; ++step)
      std::fill_n(raw_.table[step].begin(), channels_, kTerms[step % 4]);
    trial_.replay(kTerms, {.ops = silu_rounds(21)}, formula::silu);
  }

  // As short as the op allows.
  uint32_t ring_length() const {
    uint32_t length = 0;
    for (const Window& window : windows_)
      length = std::max({length, window.replay_rows + 1, prompt_ ? 0 : window.rows});
    return history_ + length;
  }

  void save(Table& rings, const Window& window, uint32_t begin, uint32_t end) const {
    const uint32_t length = ring_length();
    for (uint32_t at = begin; at < end; ++at) {
      std::ranges::copy(raw_.at(window, at), rings[window.lane * length + at % length].begin());
    }
  }

  Expected expected(const Window& window, uint32_t position, uint32_t column) const {
    if (column >= channels_) return expected_step(raw_.at(window, position), column - channels_);
    Expected sum;
    sum.add(bias_[column]);
    for (uint32_t age = 0; age < taps_ && age <= position; ++age) {
      sum.add(double{weights_[column][taps_ - 1 - age]} * raw_.at(window, position - age)[column]);
    }
    // The sum's error passes through silu, whose slope is under 1.1.
    const double want = formula::silu(sum.want);
    return {
        want, 0,
        (trial_.exact_sums() ? 0 : 1.1 * gamma(taps_ + 1) * sum.mag) + gamma(silu_rounds(sum.want)) * std::fabs(want)};
  }

  // The sum's rounding moves softplus by at most as much of itself; then expf's 2 ulp, log1pf's 1, and the cut at 20.
  Expected expected_step(std::span<const float> raw, uint32_t index) const {
    const uint32_t head = index / 4;
    const double sum = double{raw[channels_ + head]} + bias_[channels_ + head];
    const double step = formula::softplus(sum);
    const double rounds = std::fabs(sum) + 4 + 2 + 1;
    if (index % 4 == 0) return {step, 0, gamma(rounds) * step};
    if (index % 4 != 1) return {};
    const double decay = std::exp(rates_[head] * step);
    return {decay, 0, gamma(-rates_[head] * step * (rounds + 1) + 4) * decay};
  }

  static constexpr double kCost = 16;

  Trial& trial_;
  const bool prompt_;
  const uint32_t channels_;
  const uint32_t taps_;
  const uint32_t history_;
  const uint32_t heads_;
  const std::vector<Window> windows_;
  Steps raw_;
  Table weights_;
  std::vector<float> bias_;
  std::vector<float> rates_;
};

}  // namespace

void add_mamba_conv_cases(Cases& cases) {
  for (const Where where : kTargets) {
    Case entry{.name = "mamba_conv.decode",
               .body = [](Trial& trial) { Conv(trial, false, kMaxWindowRows).run(); },
               .kernels = {"mamba_conv_steps<*>"},
               .served = {{9, 1000, 4, 12}, {1, 10240, 4, 128}, {256, 10240, 4, 128}, {70, 36, 2, 3}},
               .small = {{70, 132, 4, 5}, {3, 36, 2, 3}},
               .tiles = {.rows = {8}, .n = {128, 4, 4}},
               .accum = Type::kF32,
               .invariance = Invariance::kRound,
               .ops = {MambaConv::kName}};
    if (where == Where::kCpu) {
      entry.served.push_back({70, 37, 7, 3});
      entry.small.push_back({70, 37, 7, 3});
    }
    cases.add(where, entry);
    Case lanes = entry;
    lanes.name = "mamba_conv.lanes";
    lanes.body = [](Trial& trial) { Conv(trial, false, 1).run(); };
    lanes.served = {{kMaxLanes, 132, 4, 5}};
    lanes.small = {{9, 36, 4, 3}};
    lanes.tiles = {};
    cases.add(where, lanes);

    entry.name = "mamba_conv.prompt";
    entry.body = [](Trial& trial) { Conv(trial, true, kOnePrompt).run(); };
    entry.served.push_back({2048, 10240, 4, 128});
    entry.tiles.rows = {16};
    entry.invariance = Invariance::kCut;
    cases.add(where, entry);

    entry.name = "mamba_conv.pieces";
    entry.body = [](Trial& trial) { Conv(trial, true, kRaggedPrompts).run(); };
    entry.served = {{520, 132, 4, 5}, {kMaxPrefillRows, 132, 4, 5}, {300, 10240, 4, 128}};
    entry.small = {{141, 36, 4, 3}};
    entry.tiles = {};
    cases.add(where, entry);
  }
}

}  // namespace tf::sdk::contract
