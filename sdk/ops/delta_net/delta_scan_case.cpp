// Both scans, against the plain recurrence in float64.
//
// A step multiplies the state by decay (I - strength k k^T), which lengthens no vector while |k| <= 1. So an error is
// bounded by its length: that of each step's own roundings, shrunk by the decays since.
#include <algorithm>
#include <array>

#include "sdk/contract/sums.h"
#include "sdk/ops/delta_net/cases.h"
#include "sdk/ops/delta_net/chunk_scan.h"

namespace tf::sdk::contract {
namespace {

template <typename A, typename B>
Expected dot(const A& a, const B& b) {
  Expected sum;
  for (size_t i = 0; i < a.size(); ++i) sum.add(double{a[i]} * b[i]);
  return sum;
}

template <typename A>
double length(const A& a) {
  return std::sqrt(dot(a, a).want);
}

// Every stream starts at position 0, in a lane that holds NaN. The steps before those under test go first, as a
// prefill.
class ScanCase {
 public:
  ScanCase(Trial& trial, Role role, uint32_t stream_rows, bool chunked)
      : trial_(trial),
        role_(role),
        chunked_(chunked),
        heads_(delta_heads(trial.shape())),
        windows_(delta_windows(trial, role, stream_rows)),
        steps_(trial, windows_, positions(), rates_at() + 2 * heads_.value_heads, heads_.value_width()),
        key_dots_(chunked ? steps_.table.rows : 0, heads_.key_heads * kPrefillChunk) {
    for (uint32_t step = 0; step < steps_.table.rows; ++step) {
      if (trial.exact_sums()) {
        make_exact(step);
      } else {
        make_usual(steps_.table[step]);
      }
    }
    if (chunked) std::ranges::for_each(windows_, [&](const Window& window) { find_key_dots(window); });
  }

  void run() {
    const Tensor states =
        trial_.state({lane_count(windows_), heads_.value_width() * heads_.key_dim, NAN}, Layout::kOpenRows);
    const Tensor output = trial_.output(trial_.shape().rows, heads_.value_width(), Layout::kOpenRows);
    std::vector<Window> earlier;
    uint32_t earlier_rows = 0;
    for (const Window& window : windows_) {
      const uint32_t rows = window.position - window.replay_rows;
      if (rows > 0) earlier.push_back({.lane = window.lane, .first_row = earlier_rows, .rows = rows});
      earlier_rows += rows;
    }
    Rows unused = as_rows(output);
    unused.data = static_cast<float*>(trial_.scratch((earlier_rows + 1) * output.row_bytes()));
    const Batch batch = delta_batch(windows_, role_);
    const auto first = launcher(Role::kPrefill, batch_of(earlier), earlier, states, unused);
    const auto second = launcher(role_, batch, windows_, states, as_rows(output));
    trial_.run([&] {
      first();
      trial_.rig().finish();  // a kernel may read its state without waiting for its neighbour
      second();
    });
    check_output(trial_.read(output));
    check_states(trial_.read(states), batch);
  }

 private:
  // One value channel of one stream.
  struct Channel {
    const Window* window = nullptr;
    uint32_t index = 0;
    uint32_t next_position = 0;
    std::vector<double> state{};
    double error = 0;  // a bound on the length of the state's
    // The chunk so far: the state before it, and bounds on the sizes of each update's terms and of the state's.
    std::vector<double> start{};
    std::array<double, kPrefillChunk> updates{};
    double decayed = 1;
    double terms = 0;
  };

  // A step's row is its values, queries, keys and rates, since values alone get planted.
  uint32_t queries_at() const { return heads_.value_width(); }
  uint32_t keys_at() const { return queries_at() + heads_.key_width(); }
  uint32_t rates_at() const { return keys_at() + heads_.key_width(); }

  std::span<const float> vector_at(const Channel& channel, uint32_t position, uint32_t column) const {
    const uint32_t key_head = heads_.key_head(channel.index / heads_.value_dim);
    return steps_.at(*channel.window, position).subspan(column + key_head * heads_.key_dim, heads_.key_dim);
  }

  std::vector<uint32_t> positions() const {
    std::vector<uint32_t> all;
    for (const Window& window : windows_) all.push_back(window.position);
    return all;
  }

  // Keys lean one way, as those behind a SiLU do, so that they interfere. Heads forget at once, or hardly.
  void make_usual(std::span<float> step) const {
    for (uint32_t first = queries_at(); first < rates_at(); first += heads_.key_dim) {
      const std::span<float> vector = step.subspan(first, heads_.key_dim);
      for (float& value : vector) value += 0.5F;
      const double scale = 0.999 / length(vector);
      for (float& value : vector) value = static_cast<float>(scale * value);
    }
    for (uint32_t head = 0; head < heads_.value_heads; ++head) {
      float* rates = &step[rates_at() + head];
      rates[0] = std::exp(-std::exp(rates[0] + static_cast<float>((head * 4 + 3) % 9) - 6));
      rates[heads_.value_heads] = 1 / (1 + std::exp(-2 * rates[heads_.value_heads]));
    }
  }

  // Nothing decays, the first step makes every state 37, no other has strength, and each query cancels.
  void make_exact(uint32_t index) {
    const std::span<float> step = steps_.table[index];
    const std::vector<float> query =
        exact_dot(trial_, std::vector<float>(heads_.key_dim, 37), index, precision(), 0x1p15F);
    std::ranges::fill(step, 1.0F);
    std::ranges::fill(step.first(queries_at()), 37.0F);
    for (uint32_t first = queries_at(); first < keys_at(); first += heads_.key_dim)
      std::ranges::copy(query, &step[first]);
    if (index > 0) std::ranges::fill(step.last(heads_.value_heads), 0.0F);
  }

  void find_key_dots(const Window& window) {
    for (uint32_t at = 0; at < window.position + window.rows; ++at) {
      for (uint32_t head = 0; head < heads_.key_heads; ++head) {
        const auto key = [&](uint32_t of) {
          return steps_.at(window, of).subspan(keys_at() + head * kDeltaDim, kDeltaDim);
        };
        float* dots = &key_dots_[steps_.index(window, at)][size_t{head} * kPrefillChunk];
        for (uint32_t j = at - at % kPrefillChunk; j < at; ++j) *dots++ = static_cast<float>(dot(key(at), key(j)).want);
      }
    }
  }

  // Of a dot product: on CUDA a thread's chain and a butterfly over 8.
  Precision precision() const { return {Type::kF32, trial_.on_cuda() ? kDeltaDim / 8.0 + 3 : heads_.key_dim + 1.0}; }

  std::function<void()> launcher(Role role, const Batch& batch, const std::vector<Window>& runs, const Tensor& states,
                                 const Rows& output) {
    if (runs.empty()) return [] {};
    const auto part = [&](uint32_t first, uint32_t width) {
      Table table(0, width);
      for (const Window& run : runs) {
        for (uint32_t at = run.position - run.replay_rows; at < run.position + run.rows; ++at, ++table.rows) {
          std::ranges::copy(steps_.at(run, at).subspan(first, width), std::back_inserter(table.values));
        }
      }
      return as_rows(trial_.input(table, Layout::kOpenRows));
    };
    DeltaChunkScan op{{.heads = heads_,
                       .steps = {part(queries_at(), heads_.key_width()), part(keys_at(), heads_.key_width()),
                                 part(0, heads_.value_width()), part(rates_at(), 2 * heads_.value_heads)},
                       .state = as_rows(states),
                       .output = output,
                       .draft_state = static_cast<float*>(trial_.scratch(states.row_bytes(), 0xFF))}};
    const Pass pass = pass_of(trial_, role, batch);
    if (!chunked_) return [this, pass, op] { launch_op(trial_, pass, op.scan); };
    const uint32_t steps = batch.runs[runs.size() - 1].first_step + runs.back().replay_rows + runs.back().rows;
    op.chunks =
        static_cast<std::byte*>(trial_.scratch(DeltaChunkScan::slots(steps, runs.size()) * op.chunk_bytes(), 0xFF));
    return [this, pass, op] { launch_op(trial_, pass, op); };
  }

  // In a chunk a non-finite value also reaches the earlier rows of its channel, which are then left unchecked.
  bool is_spoiled(const Window& window, uint32_t index, uint32_t position) const {
    const uint32_t end = std::min(window.position + window.rows, (position / kPrefillChunk + 1) * kPrefillChunk);
    for (uint32_t at = window.position; chunked_ && at < std::min(end, window.position + 4); ++at) {
      if (!std::isfinite(steps_.at(window, at)[index])) return true;
    }
    return false;
  }

  void check_output(const Table& got) {
    trial_.check(
        got, {.precision = precision(), .cost = 16.0 * heads_.key_dim, .by_column = true},
        [&, channel = Channel()](uint32_t row, uint32_t index) mutable {
          const Window& window = window_of(windows_, row);
          const uint32_t position = window.position + row - window.first_row;
          advance(channel, window, index, position + 1);
          const std::span<const float> query = vector_at(channel, position, queries_at());
          Expected y = dot(channel.state, query);
          if (is_spoiled(window, index, position) && (std::isfinite(y.want) || !std::isfinite(got[row][index]))) {
            return Expected{got[row][index]};
          }
          if (!trial_.exact_sums()) y.extra = state_error(channel) * length(query);
          return y;
        });
  }

  void check_states(const Table& states, const Batch& batch) {
    Table got(0, states.width);
    std::vector<std::pair<const Window*, uint32_t>> ends;
    for (size_t i = 0; i < windows_.size(); ++i) {
      const Window& window = windows_[i];
      const uint32_t end = window.position - window.replay_rows + batch.runs[i].stored_steps(role_);
      if (end == 0) continue;
      ends.emplace_back(&window, end);
      std::ranges::copy(states[window.lane], std::back_inserter(got.values));
      ++got.rows;
    }
    if (ends.empty()) return;
    trial_.check(
        got, {.name = "state", .cost = 16.0 * ends.front().second, .per_row = false},
        [&, channel = Channel()](uint32_t row, uint32_t column) mutable {
          const auto [window, end] = ends[row];
          advance(channel, *window, column / heads_.key_dim, end);
          if (is_spoiled(*window, channel.index, end - 1) && !std::isfinite(got[row][column])) {
            return Expected{got[row][column]};
          }
          return Expected{channel.state[column % heads_.key_dim], 0, trial_.exact_sums() ? 0 : state_error(channel)};
        });
  }

  // What a term loses in one product of split operands: 2^-16 of either side and as much in the low parts' product. It
  // is also rounded in the sums, the decays' product, the substitution or the dot of a query and a key, and thrice
  // more. A sum over the state is made in two halves, which with their addition round less than the whole counted here.
  static double chunk_rounding() {
    return 3 * 0x1p-16 + gamma(tensor_core_depth(kDeltaDim) + tensor_core_depth(3 * kPrefillChunk) + kPrefillChunk + 3);
  }

  double state_error(const Channel& channel) const { return channel.error + chunk_rounding() * channel.terms; }

  // Up to `end`.
  void advance(Channel& channel, const Window& window, uint32_t index, uint32_t end) const {
    if (channel.window != &window || channel.index != index || channel.next_position > end) {
      channel = {&window, index, 0, std::vector<double>(heads_.key_dim)};
    }
    for (; channel.next_position < end; ++channel.next_position) {
      const std::span<const float> step = steps_.at(window, channel.next_position);
      const std::span<const float> key = vector_at(channel, channel.next_position, keys_at());
      const double decay = step[rates_at() + index / heads_.value_dim];
      const double strength = step[rates_at() + heads_.value_heads + index / heads_.value_dim];
      const Expected recalled = dot(channel.state, key);
      const double update = strength * (step[index] - decay * recalled.want);
      if (chunked_) {
        add_chunk_error(channel, key, step[index], decay, strength);
      } else {
        // The dot and its decay; the update's two roundings; and two for each of the new state's terms.
        channel.error = decay * (channel.error + strength * gamma(precision().depth + 1) * recalled.mag +
                                 gamma(2) * length(channel.state)) +
                        gamma(4) * std::fabs(update);
      }
      for (size_t i = 0; i < key.size(); ++i) channel.state[i] = decay * channel.state[i] + update * key[i];
    }
  }

  // An update meets its equation but for three roundings of its terms: in what the state recalls, in the inverse and
  // in the product with that. The rest enters the state along its key. A dot of two keys is rounded as if it were 1.
  void add_chunk_error(Channel& channel, std::span<const float> key, double value, double decay,
                       double strength) const {
    const uint32_t place = channel.next_position % kPrefillChunk;
    if (place == 0) {
      channel.error = state_error(channel);
      channel.start = channel.state;
      channel.decayed = 1;
      channel.terms = length(channel.state);
    }
    channel.decayed *= decay;
    double size = std::fabs(value) + channel.decayed * dot(channel.start, key).mag;
    for (uint32_t j = 0; j < place; ++j) {
      channel.updates[j] *= decay;
      const double overlap = key_dots_[steps_.index(*channel.window, channel.next_position)]
                                      [heads_.key_head(channel.index / heads_.value_dim) * kPrefillChunk + j];
      size += (std::fabs(overlap) + gamma(kDeltaDim) / chunk_rounding()) * channel.updates[j];
    }
    channel.updates[place] = strength * size;
    channel.terms = decay * channel.terms + channel.updates[place];
    channel.error = decay * channel.error + 3 * chunk_rounding() * channel.updates[place];
  }

  Trial& trial_;
  const Role role_;
  const bool chunked_;
  const DeltaHeads heads_;
  const std::vector<Window> windows_;
  Steps steps_;
  Table key_dots_;  // [steps, key_heads * kPrefillChunk]: of each key with those before it in its chunk
};

}  // namespace

void add_delta_scan_cases(Cases& cases) {
  const auto body = [](bool chunked) {
    return
        [chunked](Trial& trial, Role role, uint32_t stream_rows) { ScanCase(trial, role, stream_rows, chunked).run(); };
  };
  const Case stepwise{.name = "delta_scan", .kernels = {"delta_scan_steps"}, .ops = {DeltaScan::kName}};
  for (const Where where : kTargets) {
    for (const Role role : {Role::kDecode, Role::kPrefill}) add_delta_cases(cases, where, stepwise, role, body(false));
  }
  const Case chunked{
      .name = "delta_chunk_scan",
      .kernels = {"delta_prepare_chunks", "delta_scan_chunks"},
      .nan_rule = "a non-finite value spoils its own channel alone, from its chunk's first row at the earliest",
      .ops = {DeltaChunkScan::kName}};
  add_delta_cases(cases, Where::kCuda, chunked, Role::kPrefill, body(true));
}

}  // namespace tf::sdk::contract
