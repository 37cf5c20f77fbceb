#include "plugins/idol/ops/cases.h"
#include "plugins/idol/ops/rows.h"

namespace tf::idol {
namespace {

// `rows` lines of 3 patches, with `k` channels. The variant is the patch's side.
void latent_rows(Trial& trial) {
  constexpr uint32_t kAcross = 3;
  const uint32_t channels = trial.shape().k;
  const uint32_t patch = trial.shape().variant;
  const uint32_t patches = trial.shape().rows * kAcross;
  const uint32_t width = channels * patch * patch;
  Table moments = trial.random("moments", patches * patch * patch, 2 * channels, -40, 40);
  const Table noise = trial.random("noise", moments.rows, channels, -3, 3);
  const Table mean = trial.random("mean", 1, width, -1, 1);
  const Table deviation = trial.random("deviation", 1, width, 1, 2);
  trial.plant(moments);

  const Tensor rows = trial.output(patches, width);
  const cpu::LatentRows<float> op{kAcross * patch,
                                  channels,
                                  patch,
                                  trial.input(moments.values),
                                  trial.input(noise.values),
                                  trial.input(mean.values),
                                  trial.input(deviation.values),
                                  rows.as<float>()};
  trial.run([&] { op.write({0, patches}); });

  trial.check(rows, {.precision = {.depth = 8}}, [&](uint32_t row, uint32_t k) {
    const auto [cell, channel] = formula::latent_place(row, k, kAcross * patch, patch);
    const double latent =
        formula::sampled(moments[cell][channel], moments[cell][channels + channel], noise[cell][channel]);
    return Expected{formula::row_value(latent, mean[0][k], deviation[0][k]), std::fabs(latent) + 41};
  });
}

constexpr uint32_t kZeroRows = 5;

// rows and n: patches down and across; k: the latent's channels; variant: a patch's side.
void condition_rows(Trial& trial, bool samples) {
  const uint32_t patch = trial.shape().variant;
  const uint32_t channels = trial.shape().k;
  const uint32_t patches = trial.shape().rows * trial.shape().n;
  const uint32_t cells = patches * patch * patch;
  Table means = trial.random("means", cells, channels, -3, 3);
  Table log_variances = trial.random("log variances", cells, channels, -36, 26);  // past both ends of the clamp
  const Table noise = trial.random("noise", cells, channels, -3, 3);
  const Table statistics = trial.random("mean and deviation", 2, channels * patch * patch, 0.5F, 2);
  trial.plant(samples ? log_variances : means);
  std::vector<float> moments;
  for (uint32_t cell = 0; cell < cells; ++cell) {
    for (const Table* half : {&means, &log_variances})
      moments.insert(moments.end(), (*half)[cell].begin(), (*half)[cell].end());
  }

  const uint32_t zero_rows = samples ? kZeroRows : 0;
  const Tensor rows = trial.output(zero_rows + patches, statistics.width);
  const float* held = trial.input(statistics.values);
  const cuda::ConditionRows op{.moments = trial.input(moments),
                               .noise = samples ? trial.input(noise.values) : nullptr,
                               .cells_across = trial.shape().n * patch,
                               .channels = channels,
                               .patch = patch,
                               .mean = held,
                               .deviation = held + statistics.width,
                               .zero_rows = zero_rows,
                               .patches = patches,
                               .rows = rows.as<float>()};
  run_op(trial, {}, op);

  trial.check(rows, {.precision = {.ops = 1}}, [&](uint32_t row, uint32_t k) -> Expected {
    if (row < zero_rows) return {};
    const auto [cell, channel] = formula::latent_place(row - zero_rows, k, op.cells_across, patch);
    const double mean = means[cell][channel];
    const double latent = samples ? formula::sampled(mean, log_variances[cell][channel], noise[cell][channel]) : mean;
    // expf is within 2 ulp, and the FMA rounds.
    const double error = samples ? gamma(4) * std::fabs(latent - mean) + gamma(1) * std::fabs(latent) : 0;
    return {formula::row_value(latent, statistics[0][k], statistics[1][k]), 0, error / statistics[1][k]};
  });
}

void add_cases(Cases& cases) {
  cases.add(Where::kCpu, {.name = "cpu_latent_rows",
                          .body = latent_rows,
                          .served = {{64, 0, 32, 2}, {128, 0, 4, 1}},
                          .small = {{3, 0, 5, 2}, {2, 0, 4, 1}},
                          .accum = Type::kF64});
  Case entry{.name = "condition_rows",
             .body = [](Trial& trial) { condition_rows(trial, true); },
             .kernels = {"condition_rows"},
             .served = {{64, 64, 32, 2}, {6, 10, 4, 1}, {3, 2, 16, 1}, {1, 1, 36, 2}},
             .small = {{3, 5, 32, 2}},
             .tiles = {.k = {32}},
             .ops = {cuda::ConditionRows::kName}};
  cases.add(Where::kCuda, entry);

  entry.name = "condition_rows_mean";
  entry.body = [](Trial& trial) { condition_rows(trial, false); };
  cases.add(Where::kCuda, entry);
}

const sdk::contract::Register kCases(add_cases);

}  // namespace
}  // namespace tf::idol
