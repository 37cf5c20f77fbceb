#include <algorithm>
#include <array>

#include "sdk/contract/formula.h"
#include "sdk/ops/delta_net/cases.h"
#include "sdk/ops/delta_net/conv.h"

namespace tf::sdk::contract {
namespace {

class ConvCase {
 public:
  ConvCase(Trial& trial, Role role, uint32_t stream_rows)
      : trial_(trial),
        role_(role),
        heads_(delta_heads(trial.shape())),
        channels_(heads_.channels()),
        width_(channels_ + 2 * heads_.value_heads),
        windows_(delta_windows(trial, role, stream_rows)),
        taps_(trial.random("taps", heads_.key_dim == kDeltaDim ? DeltaConv::kCudaTaps : 6, channels_, -1, 1)),
        raw_(trial, windows_, past(), width_, channels_),
        bias_(trial.random("bias", 1, heads_.value_heads, -6, 1).values),
        rates_(trial.random("rates", 1, heads_.value_heads, -2, -0.01F).values) {
    bias_.back() = 20;  // where softplus becomes the identity
    if (trial.exact_sums()) make_exact();
  }

  void run() {
    uint32_t steps = 0;
    uint32_t length = kPrefillChunk - 1;
    for (const Window& window : windows_) {
      steps += window.replay_rows + window.rows;
      if (role_ == Role::kDecode) length = std::max(length, window.replay_rows + window.rows);
    }
    length += taps_.rows - 1;
    Table rings(lane_count(windows_) * length, width_, 1e30F);
    const auto save = [&](const Window& window, uint32_t begin, uint32_t end) {
      for (uint32_t at = begin; at < end; ++at) {
        std::ranges::copy(raw_.at(window, at), rings[window.lane * length + at % length].begin());
      }
    };
    for (const Window& window : windows_) save(window, window.position - past_of(window), window.position);
    const Tensor ring = trial_.state(rings, Layout::kOpenRows);

    const auto output = [&](uint32_t width) { return trial_.output(steps, width, Layout::kOpenRows); };
    const std::array parts = {output(heads_.key_width()), output(heads_.key_width()), output(heads_.value_width()),
                              output(2 * heads_.value_heads)};
    run_op(trial_, pass_of(trial_, role_, delta_batch(windows_, role_)),
           DeltaConv{.heads = heads_,
                     .projected = new_rows(0, channels_),
                     .a = new_rows(channels_, heads_.value_heads),
                     .b = new_rows(channels_ + heads_.value_heads, heads_.value_heads),
                     .tap_count = taps_.rows,
                     .taps = trial_.input(taps_.values),
                     .decay_bias = trial_.input(bias_),
                     .decay_rate = trial_.input(rates_),
                     .ring = {ring.as<float>(), length, ring.width, ring.stride()},
                     .steps = {as_rows(parts[0]), as_rows(parts[1]), as_rows(parts[2]), as_rows(parts[3])}});
    const std::array got = {trial_.read(parts[0]), trial_.read(parts[1]), trial_.read(parts[2]), trial_.read(parts[3])};
    check_steps(got, false);
    check_steps(got, true);

    for (const Window& window : windows_) {
      const uint32_t end = window.position + window.rows;
      const uint32_t needed = role_ == Role::kDecode ? window.rows : taps_.rows - 1 + end % kPrefillChunk;
      save(window, end - std::min(needed, window.rows), end);
    }
    trial_.check(ring, {.name = "ring", .precision = {Type::kExact}, .per_row = false},
                 [&](uint32_t row, uint32_t column) { return Expected{rings[row][column]}; });
  }

 private:
  uint32_t past_of(const Window& window) const {
    return std::min(window.position, window.replay_rows + taps_.rows - 1);
  }

  std::vector<uint32_t> past() const {
    std::vector<uint32_t> counts;
    for (const Window& window : windows_) counts.push_back(past_of(window));
    return counts;
  }

  // Any four inputs in a row are the terms, in some order.
  void make_exact() {
    constexpr std::array<float, DeltaConv::kCudaTaps> kTerms = {0x1p20F + 7, 9, -0x1p20F, 3};
    taps_ = Table(taps_.rows, channels_, 1);
    for (uint32_t i = 0; i < raw_.table.rows; ++i) std::ranges::fill(raw_.table[i].first(channels_), kTerms[i % 4]);
    trial_.replay(kTerms, {.ops = silu_rounds(19)}, formula::silu);
  }

  Rows new_rows(uint32_t first, uint32_t width) {
    Table rows(trial_.shape().rows, width);
    for (uint32_t row = 0; row < rows.rows; ++row) {
      const Window& window = window_of(windows_, row);
      std::ranges::copy(raw_.at(window, window.position + row - window.first_row).subspan(first, width),
                        rows[row].begin());
    }
    return as_rows(trial_.input(rows, Layout::kColumns));
  }

  // The replayed steps or the new ones, with their parts side by side.
  void check_steps(const std::array<Table, 4>& parts, bool replayed) {
    Table got(0, width_);
    std::vector<std::pair<const Window*, uint32_t>> places;
    uint32_t step = 0;
    for (const Window& window : windows_) {
      for (uint32_t at = window.position - window.replay_rows; at < window.position + window.rows; ++at, ++step) {
        if ((at < window.position) != replayed) continue;
        for (const Table& part : parts) got.values.insert(got.values.end(), part[step].begin(), part[step].end());
        places.emplace_back(&window, at);
      }
    }
    got.rows = places.size();
    trial_.check(got, {.name = replayed ? "replayed" : "output", .per_row = !replayed},
                 row_by_row([&](uint32_t row) { return expected(*places[row].first, places[row].second); }));
  }

  std::vector<Expected> expected(const Window& window, uint32_t position) const {
    std::vector<Expected> step(width_);
    for (uint32_t channel = 0; channel < channels_; ++channel) {
      Expected sum;
      for (uint32_t age = 0; age < taps_.rows && age <= position; ++age) {
        sum.add(double{taps_[taps_.rows - 1 - age][channel]} * raw_.at(window, position - age)[channel]);
      }
      // SiLU's slope is under 1.1.
      const double want = formula::silu(sum.want);
      const double summing = trial_.exact_sums() ? 0 : 1.1 * gamma(taps_.rows + 1) * sum.mag;
      step[channel] = {want, 0, summing + gamma(silu_rounds(sum.want)) * std::fabs(want)};
    }
    for (uint32_t first = 0; first < 2 * heads_.key_width(); first += heads_.key_dim) {
      set_length(std::span(step).subspan(first, heads_.key_dim),
                 first < heads_.key_width() ? 1 / std::sqrt(heads_.key_dim) : 1);
    }

    // The sum's rounding moves softplus by at most as much of itself; then come expf's 2 ulp, log1pf's 1, and the cut
    // at 20. A sigmoid is an exponential, a sum and a quotient.
    const std::span<const float> raw = raw_.at(window, position).subspan(channels_);
    for (uint32_t head = 0; head < heads_.value_heads; ++head) {
      const double sum = double{raw[head]} + bias_[head];
      const double exponent = rates_[head] * formula::softplus(sum);
      const double decay = std::exp(exponent);
      step[channels_ + head] = {decay, 0, gamma(-exponent * (std::fabs(sum) + 4 + 2 + 1 + 1) + 4) * decay};
      const double strength = formula::sigmoid(raw[heads_.value_heads + head]);
      step[channels_ + heads_.value_heads + head] = {strength, 0, gamma(4 + 1 + 1) * strength};
    }
    return step;
  }

  // The norm is off by at most the errors' norm. Then come 4 squares, a butterfly and epsilon, which the root halves,
  // rsqrtf's 2 ulp, the length's own rounding and two products.
  static void set_length(std::span<Expected> vector, double length) {
    double squares = DeltaConv::kEpsilon;
    double errors = 0;
    for (const Expected& x : vector) {
      squares += x.want * x.want;
      errors += x.extra * x.extra;
    }
    const double relative = std::sqrt(errors / squares) + gamma((4 + 5 + 1) / 2.0 + 4 + 3);
    const double scale = length / std::sqrt(squares);
    for (Expected& x : vector) x = {scale * x.want, 0, scale * (x.extra + relative * std::fabs(x.want))};
  }

  Trial& trial_;
  const Role role_;
  const DeltaHeads heads_;
  const uint32_t channels_;
  const uint32_t width_;  // with the rates
  const std::vector<Window> windows_;
  Table taps_;
  Steps raw_;
  std::vector<float> bias_;
  const std::vector<float> rates_;
};

}  // namespace

void add_delta_conv_cases(Cases& cases) {
  const Case entry{.name = "delta_conv", .kernels = {"delta_conv_steps<*>"}, .ops = {DeltaConv::kName}};
  const auto body = [](Trial& trial, Role role, uint32_t stream_rows) { ConvCase(trial, role, stream_rows).run(); };
  for (const Where where : kTargets) {
    for (const Role role : {Role::kDecode, Role::kPrefill}) add_delta_cases(cases, where, entry, role, body);
  }
}

}  // namespace tf::sdk::contract
