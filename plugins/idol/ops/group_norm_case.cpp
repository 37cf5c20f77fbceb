#include <algorithm>

#include "plugins/idol/ops/cases.h"
#include "plugins/idol/ops/group_norm.h"
#include "plugins/idol/vae.h"
#include "sdk/contract/formula.h"

namespace tf::idol {
namespace {

struct GroupMoments {
  double mean = 0;
  double variance = 0;  // biased
};

// Over all pixels of x [pixels, channels], and one group's consecutive channels.
GroupMoments group_moments(std::span<const float> x, size_t channels, size_t groups, size_t group) {
  const size_t width = channels / groups;
  const size_t count = x.size() / groups;
  const auto value = [&](size_t i) -> double { return x[i / width * channels + group * width + i % width]; };
  GroupMoments moments;
  for (size_t i = 0; i < count; ++i) moments.mean += value(i);
  moments.mean /= static_cast<double>(count);
  for (size_t i = 0; i < count; ++i) moments.variance += (value(i) - moments.mean) * (value(i) - moments.mean);
  moments.variance /= static_cast<double>(count);
  return moments;
}

double group_norm(double x, GroupMoments moments, double epsilon, double gain, double bias, bool with_silu) {
  const double normed = (x - moments.mean) / std::sqrt(moments.variance + epsilon) * gain + bias;
  return with_silu ? sdk::formula::silu(normed) : normed;
}

// `rows` pixels in 8 groups of `k` channels. Variant 0 has a mean far from zero, and SiLU; variant 1 values small
// enough for epsilon to matter.
void cpu_group_norm(Trial& trial) {
  constexpr uint32_t kGroups = 8;
  const uint32_t pixels = trial.shape().rows;
  const uint32_t width = trial.shape().k;
  const uint32_t channels = kGroups * width;
  const bool with_silu = trial.shape().variant == 0;
  Table x = trial.random("x", pixels, channels, with_silu ? 100 : -0.002F, with_silu ? 104 : 0.002F);
  const Table gain = trial.random("gain", 1, channels, -3, 3);
  const Table bias = trial.random("bias", 1, channels, -1, 1);
  trial.plant(x);

  const Tensor y = trial.output(pixels, channels);
  cpu::GroupNorm<float> op{pixels,
                           channels,
                           kGroups,
                           kNormEpsilon,
                           with_silu,
                           trial.input(x.values),
                           trial.input(gain.values),
                           trial.input(bias.values),
                           y.as<float>()};
  op.scratch = static_cast<double*>(trial.scratch(op.scratch_values() * sizeof(double), 0xFF));
  trial.run([&] {
    op.sum_chunks<false>({0, op.chunks()});
    op.finish_means();
    op.sum_chunks<true>({0, op.chunks()});
    op.finish_scales();
    op.apply({0, op.chunks()});
  });

  std::vector<GroupMoments> moments(kGroups);
  for (uint32_t i = 0; i < kGroups; ++i) moments[i] = group_moments(x.values, channels, kGroups, i);
  // Float64 up to one rounding, which SiLU's slope of at most 1.1 carries on; then an exponential, a sum, a quotient.
  const Precision precision{.depth = 4.0 * pixels * width + 16, .ops = with_silu ? 4.0 : 0.0};
  trial.check(y, {.precision = precision}, [&](uint32_t pixel, uint32_t i) {
    const GroupMoments group = moments[i / width];
    const auto normed = [&](bool silu) {
      return group_norm(x[pixel][i], group, kNormEpsilon, gain[0][i], bias[0][i], silu);
    };
    const double size = (std::fabs(x[pixel][i]) + std::fabs(group.mean)) / std::sqrt(group.variance + kNormEpsilon);
    return Expected{normed(with_silu), size * std::fabs(gain[0][i]) + 1,
                    with_silu ? 1.1 * kRound * std::fabs(normed(false)) : 0};
  });
}

constexpr float kEpsilon = 1e-6F;

// Integers that cancel, or for squares, which cannot, positive ones. Either way they reach about 2^20.
std::vector<float> exact_terms(Trial& trial, uint32_t count, uint32_t index, bool cancel) {
  std::vector<float> terms = trial.cancelling(std::vector(count, 1.0F), index, 0x1p17F);
  for (float& term : terms) term = cancel ? term : std::fabs(term);
  return terms;
}

// rows: pixels; n: channels; variant: a group's width.
void chunk_sums(Trial& trial, bool squares) {
  const uint32_t pixels = trial.exact_sums() ? cuda::kChunkPixels : trial.shape().rows;
  const uint32_t group_width = trial.shape().variant;
  Table x = trial.random("x", pixels, trial.shape().n, -1, 3);
  Table means = trial.random("means", 1, sdk::divide_up(x.width, group_width), -2, 2);
  trial.plant(x);
  if (trial.exact_sums()) {
    for (float& mean : means.values) mean = squares ? std::round(8 * mean) : 0;
    for (uint32_t channel = 0; channel < x.width; ++channel) {
      std::vector<float> terms = exact_terms(trial, pixels, channel, !squares);
      for (uint32_t pixel = 0; pixel < pixels; ++pixel) {
        const float deviation = squares ? std::round(std::sqrt(terms[pixel])) : terms[pixel];
        x[pixel][channel] = means[0][channel / group_width] + deviation;
        if (squares) terms[pixel] = deviation * deviation;
      }
      trial.replay(terms, {});
    }
  }

  const cuda::Grouped grouped{trial.input(x.values), pixels, x.width, group_width};
  const Tensor sums = trial.output(x.width, grouped.chunks());
  const cuda::ChunkSums op{grouped, squares ? trial.input(means.values) : nullptr, sums.as<float>()};
  run_op(trial, {}, op);

  // A thread's chain, then one over the threads. A square has its deviation's rounding twice, and its own.
  const Precision precision{.depth =
                                1.0 * cuda::kChunkPixels / cuda::kChunkLanes + cuda::kChunkLanes + (squares ? 3 : 0)};
  trial.check(sums, {.precision = precision, .cost = cuda::kChunkPixels}, [&](uint32_t channel, uint32_t chunk) {
    Expected sum;
    for (uint32_t pixel = chunk * cuda::kChunkPixels; pixel < std::min((chunk + 1) * cuda::kChunkPixels, pixels);
         ++pixel) {
      const double value = x[pixel][channel];
      sum.add(squares ? std::pow(value - means[0][channel / group_width], 2) : value);
    }
    return sum;
  });
}

double finish_depth(uint32_t terms) { return sdk::divide_up(terms, cuda::kFinishThreads) + 10; }
double scale_of(double variance) { return 1 / std::sqrt(variance + kEpsilon); }

// The root halves the variance's relative error.
Expected expected_scale(const Expected& squares, double count) {
  const double want = scale_of(squares.want / count);
  return {want, want / 2, squares.extra / squares.want * want};
}

// rows: groups; k: sums of each.
void finish_sums(Trial& trial, bool scales) {
  Table sums = trial.rows("sums", trial.shape().k, scales ? 1 : -200, 300);
  const float count = 250.0F * sums.width;
  // A quotient; for a scale also a sum, a root and its reciprocal.
  const Precision precision{.depth = finish_depth(sums.width), .ops = scales ? 2.0 : 0.0};
  trial.plant(sums);
  for (uint32_t group = 0; trial.exact_sums() && group < sums.rows; ++group) {
    std::ranges::copy(exact_terms(trial, sums.width, group, !scales), sums[group].begin());
    trial.replay(sums[group], precision, [&](double sum) { return scales ? scale_of(sum / count) : sum / count; });
  }

  const Tensor out = trial.output(sums.rows, 1);
  const cuda::FinishSums op{trial.input(sums.values), sums.rows,      sums.width, count,
                            scales ? kEpsilon : 0,    out.as<float>()};
  run_op(trial, {}, op);

  trial.check(out, {.precision = precision}, [&](uint32_t group, uint32_t /*column*/) {
    Expected sum;
    for (const float term : sums[group]) sum.add(term);
    return scales ? expected_scale(sum, count) : Expected{sum.want / count, sum.mag / count};
  });
}

// rows: groups; k: summaries of each.
void merge_summaries(Trial& trial) {
  Table sums = trial.rows("sums", trial.shape().k, -200, 600);
  const Table squares = trial.rows("squares", sums.width, 1, 300);
  const auto count_of = [](size_t part) { return part % 5 == 4 ? 48.0F : 256.0F; };
  float count = 0;
  for (uint32_t part = 0; part < sums.width; ++part) count += count_of(part);
  const double depth = finish_depth(sums.width);
  trial.plant(sums);
  for (uint32_t group = 0; trial.exact_sums() && group < sums.rows; ++group) {
    std::ranges::copy(exact_terms(trial, sums.width, group, true), sums[group].begin());
    trial.replay(sums[group], {}, [&](double sum) { return sum / count; });
  }
  std::vector<cuda::Summary> parts;
  for (size_t i = 0; i < sums.values.size(); ++i) {
    parts.push_back({count_of(i % sums.width), sums.values[i], squares.values[i], 0});
  }

  const Tensor means = trial.output(sums.rows, 1);
  const Tensor scales = trial.output(sums.rows, 1);
  const cuda::MergeSummaries op{trial.input(parts), sums.rows,         sums.width,        count,
                                kEpsilon,           means.as<float>(), scales.as<float>()};
  run_op(trial, {}, op);

  const auto mean_of = [&](uint32_t group, uint32_t /*column*/) {
    Expected mean;
    for (const double sum : sums[group]) mean.add(sum / count);
    return mean;
  };
  trial.check(means, {.name = "means", .precision = {.depth = depth}}, mean_of);
  // These terms are positive, and not exact in any gate. A part's distance has a rounding of its own, and its mean's.
  trial.check(scales, {.name = "scales", .precision = {.ops = (depth + 4) / 2 + 2}}, [&](uint32_t group, uint32_t) {
    const Expected mean = mean_of(group, 0);
    Expected total{.extra = count * std::pow(gamma(depth + 1) * mean.mag, 2)};
    for (uint32_t part = 0; part < sums.width; ++part) {
      const double distance = sums[group][part] / double{count_of(part)} - mean.want;
      total.add(squares[group][part] + count_of(part) * distance * distance);
      total.extra += 2 * kRound * std::fabs(distance * sums[group][part]);
    }
    return expected_scale(total, count);
  });
}

// As `terms` says, from a buffer that holds both.
Table read_terms(const Trial& trial, const Tensor& both, const cuda::Terms& terms, uint32_t rows, uint32_t width) {
  const Table held = trial.read(both);
  Table sum(rows, width);
  for (size_t i = 0; i < sum.values.size(); ++i) {
    const auto term = [&](const uint16_t* first) {
      return held.values[first - both.as<uint16_t>() + terms.place(i / width, i % width)];
    };
    const bool copied =
        terms.high_again == nullptr || !std::islessgreater(term(terms.high_again) - term(terms.high), 0);
    sum.values[i] = copied ? term(terms.high_again != nullptr ? terms.high_again : terms.high) + term(terms.low) : NAN;
  }
  return sum;
}

enum class Into : uint8_t { kFloats, kConvTerms, kRowTerms };

// rows: pixels; n: channels; variant: a group's width.
void apply_norm(Trial& trial, cuda::Apply apply, Into into, bool half_reference = false) {
  const uint32_t group_width = trial.shape().variant;
  Table x = trial.rows("x", trial.shape().n, -4, 4);
  const Table groups = trial.random("means and scales", 2, sdk::divide_up(x.width, group_width), 0.25F, 1.5F);
  const Table channels = trial.random("gain and bias", 2, x.width, -2, 2);
  trial.plant(x);

  const float* of_groups = trial.input(groups.values);
  const float* of_channels = trial.input(channels.values);
  cuda::ApplyNorm op{{trial.input(x.values), x.rows, x.width, group_width},
                     apply,
                     of_groups,
                     of_groups + groups.width,
                     of_channels,
                     of_channels + x.width};
  const uint32_t terms = into == Into::kFloats ? 1 : into == Into::kConvTerms ? 2 : 3;
  const Tensor out = trial.output(x.rows, terms * x.width, into == Into::kFloats ? Layout::kDense : Layout::kBf16);
  auto* first = out.as<uint16_t>();
  if (into == Into::kFloats) op.values = out.as<float>();
  if (into == Into::kConvTerms) op.terms = cuda::conv_terms(first, x.rows, x.width);
  if (into == Into::kRowTerms) op.terms = {first + x.width, first, first + 2 * x.width, out.width};
  run_op(trial, {}, op);

  const Table got = into == Into::kFloats ? trial.read(out) : read_terms(trial, out, op.terms, x.rows, x.width);
  const Precision precision{.ops = into == Into::kFloats ? 0 : kSplitRounds};
  trial.check(got, {.precision = precision, .cost = 100}, [&](uint32_t pixel, uint32_t channel) -> Expected {
    const double value = x[pixel][channel];
    if (apply == cuda::Apply::kCopy) return {value};
    const uint32_t group = channel / group_width;
    const double scaled = (value - groups[0][group]) * groups[1][group] * channels[0][channel];
    const double normed = scaled + channels[1][channel];
    // The deviation and the factor are rounded, and then their FMA.
    const double error = gamma(2) * std::fabs(scaled) + kRound * std::fabs(normed);
    if (apply == cuda::Apply::kNorm) return {normed, 0, error};
    const double silu = sdk::formula::silu(normed);
    const double want = half_reference ? round_to(Type::kF16, silu) : silu;
    constexpr double kSteepestSilu = 1.1;
    return {want, 0, kSteepestSilu * error + gamma(sdk::contract::silu_rounds(normed)) * std::fabs(want)};
  });
}

Case over_pixels(const char* name, const char* function, uint32_t channel_step) {
  return {.name = name,
          .kernels = {function},
          .served = {{300, 96, 0, 3}, {16384, 512, 0, 16}, {32768, 128, 0, 4}, {4, 384, 0, 12}, {513, 32, 0, 1}},
          .small = {{300, 48, 0, 3}},
          .tiles = {.rows = {cuda::kChunkPixels}, .n = {32, channel_step, channel_step}}};
}

Case over_groups(const char* name) {
  return {.name = name,
          .kernels = {name},
          .served = {{32, 0, 1024}, {32, 0, 16384}, {32, 0, 65536}},
          .small = {{5, 0, 1100}},
          .tiles = {.k = {cuda::kFinishThreads}}};
}

void add_cases(Cases& cases) {
  cases.add(Where::kCpu, {.name = "cpu_group_norm",
                          .body = cpu_group_norm,
                          .served = {{4096, 0, 16}, {4096, 0, 3, 1}},
                          .small = {{300, 0, 3}, {5, 0, 1, 1}},
                          .tiles = {.rows = {cpu::kNormChunkPixels}},
                          .accum = Type::kF64});
  const auto add = [&](Case entry, const char* op, Type accum, std::function<void(Trial&)> body) {
    entry.ops = {op};
    entry.accum = accum;
    entry.body = std::move(body);
    cases.add(Where::kCuda, entry);
    return entry;
  };
  const auto add_apply = [&](const char* name, const char* function, cuda::Apply apply, Into into) {
    return add(over_pixels(name, function, into == Into::kFloats ? 4 : cuda::kSplitChannels), cuda::ApplyNorm::kName,
               Type::kExact, [=](Trial& trial) { apply_norm(trial, apply, into); });
  };
  for (const bool squares : {false, true}) {
    const char* sums = squares ? "norm_sum_squares" : "norm_sum_values";
    add(over_pixels(sums, sums, 4), cuda::ChunkSums::kName, Type::kF32,
        [=](Trial& trial) { chunk_sums(trial, squares); });
    add(over_groups(squares ? "norm_scales" : "norm_means"), cuda::FinishSums::kName, Type::kF32,
        [=](Trial& trial) { finish_sums(trial, squares); });
  }
  add(over_groups("norm_merge"), cuda::MergeSummaries::kName, Type::kF32, merge_summaries);
  add_apply("norm_apply", "norm_apply<false>", cuda::Apply::kNorm, Into::kFloats);
  const Case silu = add_apply("norm_apply_silu", "norm_apply<true>", cuda::Apply::kNormSilu, Into::kFloats);
  add_apply("norm_split", "norm_split<false>", cuda::Apply::kNorm, Into::kConvTerms);
  add_apply("norm_split_silu", "norm_split<true>", cuda::Apply::kNormSilu, Into::kConvTerms);
  add_apply("split_values", "split_values", cuda::Apply::kCopy, Into::kConvTerms);
  add_apply("split_rows", "split_values", cuda::Apply::kCopy, Into::kRowTerms);
  add_control(cases, silu, "f16_silu",
              [](Trial& trial) { apply_norm(trial, cuda::Apply::kNormSilu, Into::kFloats, true); });
}

const sdk::contract::Register kCases(add_cases);

}  // namespace
}  // namespace tf::idol
