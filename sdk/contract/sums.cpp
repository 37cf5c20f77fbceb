// The sums gate's inputs, and the proof that they would expose a half-precision accumulator.
#include "sdk/contract/sums.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "sdk/contract/evidence.h"
#include "sdk/contract/trial.h"

namespace tf::sdk::contract {
namespace {

using Terms = std::span<const float>;

constexpr uint32_t kOffByOne = 8;

double chain(Terms terms, Type type, size_t first, size_t stride) {
  double sum = 0;
  for (size_t i = first; i < terms.size(); i += stride) sum = round_to(type, sum + terms[i]);
  return sum;
}

double in_one_chain(Terms terms, Type type) { return chain(terms, type, 0, 1); }

double in_halves(Terms terms, Type type) {
  if (terms.size() <= 1) return in_one_chain(terms, type);
  const size_t half = terms.size() / 2;
  return round_to(type, in_halves(terms.first(half), type) + in_halves(terms.subspan(half), type));
}

double in_lanes(Terms terms, Type type) {
  std::array<float, 32> lanes{};
  for (size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] = chain(terms, type, lane, lanes.size());
  return in_halves(lanes, type);
}

struct Order {
  const char* name;
  double (*sum)(Terms, Type);
};

constexpr std::array<Order, 3> kOrders = {{{"one chain", in_one_chain}, {"halves", in_halves}, {"32 lanes", in_lanes}}};

size_t repeating_half(Terms weights) {
  size_t half = weights.size() / 2;
  while (!std::ranges::equal(weights.first(half), weights.subspan(half, half))) --half;
  return half;
}

}  // namespace

double common_unit(std::span<const float> values) {
  double least = INFINITY;
  for (const float value : values) {
    if (value == 0) continue;
    int exponent = 0;
    const auto digits = static_cast<uint32_t>(std::ldexp(std::frexp(std::fabs(value), &exponent), 24));
    least = std::min(least, std::ldexp(1.0, exponent - 24 + std::countr_zero(digits)));
  }
  return least;
}

std::vector<float> Trial::cancelling(std::span<const float> weights, uint32_t index, float largest) const {
  const size_t half = repeating_half(weights);
  const double unit = common_unit(weights);
  double units = 0;
  for (const float weight : weights.first(half)) units += std::fabs(weight) / unit;
  if (units == 0) throw std::logic_error("the weights of exact sums must repeat, and not all be zero");

  const double mean = std::min(0x1p20 / units, (largest - 1) / 2.0);
  const uint64_t key = random_bits(seed("cancelling"), index);
  const auto uniform = [&](uint64_t i) { return static_cast<double>(random_bits(key, i) >> 11) * 0x1p-53; };
  std::vector<float> values(weights.size());
  std::vector<size_t> weighty;
  for (size_t i = 0; i < half; ++i) {
    values[i] = std::copysign(std::floor(2 * mean * uniform(2 * i) + uniform(2 * i + 1)), weights[i]);
    values[half + i] = -values[i];
    if (weights[i] != 0) weighty.push_back(half + i);
  }
  const size_t changed = std::min<size_t>(kOffByOne, weighty.size());
  for (size_t i = 0; i < changed; ++i) {
    const size_t at = weighty[i * weighty.size() / changed];
    values[at] += std::copysign(1.0F, weights[at]);
  }
  return values;
}

void Trial::replay(std::span<const float> terms, const Precision& precision,
                   const std::function<double(double)>& finish) {
  double size = 0;
  for (const float term : terms) size += std::fabs(term);
  if (!(size < 0x1p24 * common_unit(terms))) throw std::logic_error("the terms are too large for fp32 to sum exactly");

  const auto output = [&](double sum) { return finish ? finish(sum) : sum; };
  const double want = output(std::accumulate(terms.begin(), terms.end(), 0.0));
  const double allowed = bound({want}, precision, Type::kF32);
  const auto miss = [&](const Order& order, Type type) {
    const double ratio = std::fabs(round_to(precision.out, output(order.sum(terms, type))) - want) / allowed;
    return std::isnan(ratio) ? INFINITY : ratio;
  };
  for (size_t i = 0; i < kOrders.size(); ++i) {
    if (miss(kOrders[i], Type::kF32) > 1)
      throw std::logic_error(std::string("fp32 misses the bound in ") + kOrders[i].name);
    evidence_.misses[2 * i] = std::max(evidence_.misses[2 * i], miss(kOrders[i], Type::kF16));
    evidence_.misses[2 * i + 1] = std::max(evidence_.misses[2 * i + 1], miss(kOrders[i], Type::kBF16));
  }
}

void Trial::require_telling_sums() const {
  if (case_.margin.factor < SumsMargin().factor && case_.margin.reason.empty()) {
    throw std::logic_error("a lowered margin needs its reason");
  }
  for (size_t i = 0; i < evidence_.misses.size(); ++i) {
    if (evidence_.misses[i] >= case_.margin.factor) continue;
    throw std::logic_error(std::string("the replayed sums prove nothing: ") + (i % 2 == 0 ? "f16" : "bf16") + " in " +
                           kOrders[i / 2].name + " misses the bound only " + number(evidence_.misses[i]) + " times");
  }
}

}  // namespace tf::sdk::contract
