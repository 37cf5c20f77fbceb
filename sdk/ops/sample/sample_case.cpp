#include <algorithm>
#include <array>
#include <numeric>

#include "sdk/contract/op.h"
#include "sdk/ops/sample/sample.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/sample/cuda_steer.h"
#endif

namespace tf::sdk::contract {
namespace {

constexpr uint32_t kStreamRows = 8;
constexpr int32_t kNonFinite = -7;  // not the default, so that a kernel must read it

struct Settings {
  float temperature;
  uint32_t top_k;
  float top_p;
  float min_p;
};

// One for each stream in turn.
constexpr std::array<Settings, 10> kSettings = {{{1, 0, 0.95F, 0},
                                                 {0.7F, 40, 0.9F, 0.05F},
                                                 {0, 0, 1, 0},
                                                 {4, 0, 0.2F, 0},
                                                 {1, 0, 1, 0},
                                                 {2, 3, 1, 0},
                                                 {3, 0, 1, 0.9F},
                                                 {0.01F, 1, 0.5F, 0},
                                                 {3, 2000, 0.7F, 0},
                                                 {1e30F, 0, 1, 0}}};

tf_sampling sampling_of(const Trial& trial, const Window& window) {
  const Settings& settings = kSettings[window.stream % kSettings.size()];
  return {TF_SAMPLING_SIZE, settings.top_k, settings.temperature,
          settings.top_p,   settings.min_p, random_bits(trial.seed("seeds"), window.stream)};
}

// One row's tf_steering. By position, it has no mask, one of a few tokens, of about half or of nearly all, and no list
// or one of about every third token.
struct RowSteering {
  std::vector<int32_t> tokens;
  std::vector<float> penalties;
  std::vector<float> biases;
  std::vector<uint32_t> mask;

  RowSteering() = default;
  RowSteering(uint64_t seed, uint32_t position, uint32_t vocab) {
    const std::array<uint32_t, 4> allowed = {0, 3, vocab / 2, vocab - vocab / 50};
    if (position % 4 != 0) mask.resize((vocab + 31) / 32);
    for (uint32_t id = 0; id < vocab; ++id) {
      const uint64_t bits = random_bits(seed + position, id);
      if (!mask.empty() && (bits % vocab < allowed[position % 4] || id == position % vocab))
        mask[id / 32] |= 1U << id % 32;
      if (position % 3 == 0 || (bits >> 32) % 3 != 0) continue;
      tokens.push_back(static_cast<int32_t>(id));
      penalties.push_back(0.7F + static_cast<float>(bits >> 40 & 15) / 20);
      biases.push_back(static_cast<float>(bits >> 48 & 15) / 3 - 3);
    }
    std::ranges::reverse(tokens);
  }

  bool allows(uint32_t id) const { return mask.empty() || (mask[id / 32] >> id % 32 & 1) != 0; }
  tf_steering abi() const {
    return {TF_STEERING_SIZE, static_cast<uint32_t>(tokens.size()), tokens.data(), penalties.data(),
            biases.data(),    mask.empty() ? nullptr : mask.data()};
  }
  // A float64 product or quotient of two floats, rounded to fp32, is the fp32 one.
  std::vector<float> applied_to(std::span<const float> logits) const {
    std::vector<float> result(logits.begin(), logits.end());
    for (size_t i = 0; i < tokens.size(); ++i) {
      const double logit = logits[tokens[i]];
      const auto penalised = static_cast<float>(logit > 0 ? logit / penalties[i] : logit * penalties[i]);
      result[tokens[i]] = penalised + biases[i];
    }
    return result;
  }
};

double noise(uint64_t seed, uint32_t position, uint32_t id) {
  const uint64_t key = mix(position_key(seed, position) ^ id);
  const auto uniform = [](uint64_t bits) { return (static_cast<double>(bits >> 11) + 0.5) * 0x1p-53; };
  return -std::log(key >> 63 == 0 ? -std::log(uniform(key)) : -std::log1p(-uniform(~key)));
}

// The keyed sampling of abi/generate.h in float64. The token must be one that fp32 could keep, and no candidate that
// fp32 must keep may beat it by more than their two scores' errors.
std::string fault_in(std::span<const float> raw, const RowSteering& steering, const tf_sampling& sampling,
                     uint32_t position, float token) {
  const std::vector<float> logits = steering.applied_to(raw);
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    return token == kNonFinite ? "" : "a token was sampled from non-finite logits";
  }
  std::vector<uint32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0U);
  std::erase_if(ids, [&](uint32_t id) { return !steering.allows(id); });
  std::ranges::stable_sort(ids, std::greater(), [&](uint32_t id) { return logits[id]; });
  if (sampling.temperature == 0) return token == ids.front() ? "" : "the token is not the first of the largest";
  if (sampling.top_k != 0 && sampling.top_k < ids.size()) ids.resize(sampling.top_k);

  // A scaled logit takes 3 roundings. A mass is the product of up to two __expf, whose arguments add up to that. Sums
  // take a thread's chain, of 4 in every 4,096 ids at most, and three butterflies.
  const auto scaled = [&](uint32_t id) { return (double{logits[id]} - logits[ids.front()]) / sampling.temperature; };
  const double spread = -scaled(ids.back());
  const double doubt =
      gamma(2 * (3 * spread + exp_rounds(spread) + exp_rounds(0) + 1 + 4 * std::ceil(logits.size() / 4096.0) + 15));
  double total = 0;
  for (const uint32_t id : ids) total += std::exp(scaled(id));

  double above = 0;
  double to_beat = -INFINITY;
  double reached = NAN;
  for (const uint32_t id : ids) {
    const double mass = std::exp(scaled(id));
    const auto kept = [&](double slack) {
      return id == ids.front() ||
             (mass * slack >= sampling.min_p && (sampling.top_p >= 1 || above < sampling.top_p * total * slack));
    };
    if (!kept(1 + doubt)) break;
    // The noise is two logarithms of 1 ulp on a tail that is rounded twice; one sum follows.
    const double luck = noise(sampling.seed, position, id);
    const double error = gamma(4 * std::fabs(scaled(id)) + 3 * std::fabs(luck) + 5);
    if (kept(1 - doubt)) to_beat = std::max(to_beat, scaled(id) + luck - error);
    if (id == token) reached = scaled(id) + luck + error;
    above += mass;
  }
  if (std::isnan(reached)) return "token " + std::to_string(static_cast<int32_t>(token)) + " should have been cut";
  return reached >= to_beat ? "" : "token " + std::to_string(static_cast<int32_t>(token)) + " is not the winner";
}

// The launch that steers the logits in place, which only CUDA has.
std::function<void()> steer([[maybe_unused]] Trial& trial, [[maybe_unused]] const Tensor& logits,
                            [[maybe_unused]] const std::vector<RowSteering>& steering) {
#ifdef TF_WITH_CUDA
  cuda::Steer op{as_rows(logits)};
  std::vector<uint32_t> words(1);
  for (uint32_t row = 0; row < steering.size(); ++row) {
    words.resize(words.size() + cuda::steering_words(logits.width, steering[row].tokens.size()));
    if (!op.add(row, steering[row].abi(), words)) throw Failure("a row's steering does not fit the room it asked for");
  }
  op.words = trial.input(words);
  return [&trial, op] { cuda::run(queue(trial), op); };
#else
  return {};
#endif
}

// n: the vocabulary. In variant 1 the logits fall with the id, as a trained model's do. In variant 2 each row has a
// lane.
template <bool kSteered>
void sample(Trial& trial) {
  std::vector<Window> runs = windows(trial, trial.shape().variant == 2 ? 1 : kStreamRows);
  for (Window& window : runs) window.position = 1000 * window.stream + window.earlier;
  const auto position_of = [](const Window& window, uint32_t row) {
    return window.position + row - window.first_row + 1;
  };
  Table logits = trial.rows("logits", trial.shape().n, -8, 8);
  for (uint32_t row = 0; trial.shape().variant == 1 && row < logits.rows; ++row) {
    for (uint32_t id = 0; id < logits.width; ++id) logits[row][id] = logits[row][id] / 4 - std::log(id + 1.0F);
  }
  trial.round(logits, Type::kBF16);  // for many exact ties
  trial.plant(logits);

  std::vector<RowSteering> steering(logits.rows);
  for (uint32_t row = 0; kSteered && row < logits.rows; ++row) {
    steering[row] = RowSteering(trial.seed("steering"), position_of(window_of(runs, row), row), logits.width);
  }

  Batch batch = batch_of(runs);
  for (size_t i = 0; i < runs.size(); ++i) {
    const tf_sampling sampling = sampling_of(trial, runs[i]);
    batch.runs[i].top_k = sampling.top_k;
    batch.runs[i].temperature = sampling.temperature;
    batch.runs[i].top_p = sampling.top_p;
    batch.runs[i].min_p = sampling.min_p;
    batch.runs[i].seed = sampling.seed;
  }
  const Pass pass = pass_of(trial, Role::kDecode, batch);
  const Tensor input = kSteered ? trial.state(logits, Layout::kOpenRows) : trial.input(logits, Layout::kOpenRows);
  const Tensor output = trial.output(logits.rows, 1, Layout::kInts);
  void* groups = trial.scratch(size_t{logits.rows} * kSampleGroups * sizeof(GroupSummary), 0xFF);
  const std::function<void()> launch_steer = kSteered ? steer(trial, input, steering) : nullptr;
  trial.run([&] {
    if (kSteered) launch_steer();
    launch_op(trial, pass,
              Sample{as_rows(input), output.as<int32_t>(), kNonFinite, static_cast<GroupSummary*>(groups)});
  });

  const Table tokens = trial.read(output);
  trial.judge(tokens, 64.0 * logits.width, [&](uint32_t row) {
    const Window& window = window_of(runs, row);
    return fault_in(logits[row], steering[row], sampling_of(trial, window), position_of(window, row), tokens[row][0]);
  });
}

}  // namespace

void add_sample_cases(Cases& cases) {
  Case entry{.name = "sample",
             .body = sample<false>,
             .kernels = {"survey_logits", "sample_tokens"},
             .served = {{80, 5001}, {1, 131072}, {128, 131072}, {80, 140001, 0, 1}, {kMaxLanes, 5001, 0, 2}},
             .small = {{10, 4100}, {64, 101}, {80, 2100, 0, 1}},
             .tiles = {.n = {4096}},
             .invariance = Invariance::kRound,
             .nan_rule = "a row with any non-finite logit gets the token Sample::non_finite",
             .ops = {Sample::kName}};
  cases.add(entry);
  entry.name = "steered_sample";
  entry.body = sample<true>;
  entry.kernels.emplace_back("steer_logits");
  entry.served = {{80, 5001}, {80, 131072, 0, 1}, {kMaxLanes, 5001, 0, 2}};
  cases.add(Where::kCuda, entry);
}

}  // namespace tf::sdk::contract
