#include <algorithm>
#include <array>
#include <numeric>

#include "sdk/contract/cuda.h"
#include "sdk/contract/streams.h"
#include "sdk/ops/draw/cpu.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/draw/cuda.h"
#endif

namespace tf::sdk::contract {
namespace {

constexpr uint32_t kStreamRows = 8;

struct Settings {
  float temperature;
  uint32_t top_k;
  float top_p;
  float min_p;
};

// One for each stream in turn.
constexpr std::array<Settings, 8> kSettings = {{{1, 0, 0.95F, 0},
                                                {0.7F, 40, 0.9F, 0.05F},
                                                {0, 0, 1, 0},
                                                {4, 0, 0.2F, 0},
                                                {1, 0, 1, 0},
                                                {2, 3, 1, 0},
                                                {3, 0, 1, 0.9F},
                                                {0.01F, 1, 0.5F, 0}}};

tf_sampling sampling_of(const Trial& trial, const Window& window) {
  const Settings& settings = kSettings[window.stream % kSettings.size()];
  return {TF_SAMPLING_SIZE, settings.top_k, settings.temperature,
          settings.top_p,   settings.min_p, random_bits(trial.seed("seeds"), window.stream)};
}

double noise(uint64_t seed, uint32_t position, uint32_t id) {
  const uint64_t key = mix(position_key(seed, position) ^ id);
  const auto uniform = [](uint64_t bits) { return (static_cast<double>(bits >> 11) + 0.5) * 0x1p-53; };
  return -std::log(key >> 63 == 0 ? -std::log(uniform(key)) : -std::log1p(-uniform(~key)));
}

// The keyed draw of abi/generate.h in float64. The token must be one that fp32 could keep, and no candidate that fp32
// must keep may beat it by more than their two scores' errors.
std::string fault_in(std::span<const float> logits, const tf_sampling& sampling, uint32_t position, float token) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    return token == TF_TOKEN_NON_FINITE ? "" : "a token was drawn from non-finite logits";
  }
  std::vector<uint32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0U);
  std::ranges::stable_sort(ids, std::greater(), [&](uint32_t id) { return logits[id]; });
  if (sampling.temperature == 0) return token == ids.front() ? "" : "the token is not the first of the largest";
  if (sampling.top_k != 0 && sampling.top_k < ids.size()) ids.resize(sampling.top_k);

  // A scaled logit takes 3 roundings. Masses also take __expf, a thread's chain and two butterflies.
  const auto scaled = [&](uint32_t id) { return (double{logits[id]} - logits[ids.front()]) / sampling.temperature; };
  const double spread = -scaled(ids.back());
  const double doubt = gamma(2 * (3 * spread + exp_rounds(spread) + std::ceil(logits.size() / 1024.0) + 14));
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

// n: the vocabulary.
void draw(Trial& trial) {
  std::vector<Window> runs = windows(trial, kStreamRows);
  for (Window& window : runs) window.position = 1000 * window.stream + window.earlier;
  const auto position_of = [](const Window& window, uint32_t row) {
    return window.position + row - window.first_row + 1;
  };
  Table logits = trial.rows("logits", trial.shape().n, -8, 8);
  trial.round(logits, Type::kBF16);  // for many exact ties
  trial.plant(logits);

  const Tensor input = trial.input(logits, Layout::kOpenRows);
  const Tensor drawn = trial.output(logits.rows, 1, Layout::kInts);
  if (trial.on_cuda()) {
#ifdef TF_WITH_CUDA
    cuda::Batch batch = batch_of(runs);
    for (size_t i = 0; i < runs.size(); ++i) {
      const tf_sampling sampling = sampling_of(trial, runs[i]);
      batch.runs[i].top_k = sampling.top_k;
      batch.runs[i].temperature = sampling.temperature;
      batch.runs[i].top_p = sampling.top_p;
      batch.runs[i].min_p = sampling.min_p;
      batch.runs[i].seed = sampling.seed;
    }
    run_op(trial, pass_of(trial, cuda::Role::kDecode, batch), cuda::Draw{as_rows(input), drawn.as<int32_t>()});
#endif
  } else {
    trial.run([&] {
      for (uint32_t row = 0; row < logits.rows; ++row) {
        const Window& window = window_of(runs, row);
        drawn.as<int32_t>()[row] = cpu::draw(input[row], sampling_of(trial, window), position_of(window, row));
      }
    });
  }

  const Table tokens = trial.read(drawn);
  trial.judge(tokens, 64.0 * logits.width, [&](uint32_t row) {
    const Window& window = window_of(runs, row);
    return fault_in(logits[row], sampling_of(trial, window), position_of(window, row), tokens[row][0]);
  });
}

}  // namespace

void add_draw_cases(Cases& cases) {
  cases.add({.name = "draw",
             .body = draw,
             .kernels = {"draw_tokens"},
             .served = {{64, 5001}, {1, 131072}, {128, 131072}},
             .small = {{10, 4100}, {64, 101}},
             .tiles = {.n = {4096}},
             .invariance = Invariance::kRound,
             .nan_rule = "a row with any non-finite logit draws TF_TOKEN_NON_FINITE"});
}

}  // namespace tf::sdk::contract
