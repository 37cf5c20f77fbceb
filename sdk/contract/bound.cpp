#include "sdk/contract/bound.h"

#include <array>

#include "sdk/formats/floats.h"

namespace tf::sdk::contract {
namespace {

struct Spacing {
  double unit;
  double floor;  // the least positive value
};

// In the order of Type.
constexpr std::array<Spacing, 5> kSpacings = {
    {{0, 0}, {0x1p-53, 0}, {kRound, 0x1p-149}, {0x1p-11, 0x1p-24}, {0x1p-8, 0x1p-133}}};

}  // namespace

double unit(Type type) { return kSpacings[static_cast<size_t>(type)].unit; }

double gamma(double depth, Type accum) {
  const double first_order = depth * unit(accum);
  return first_order >= 0.5 ? 1 : first_order / (1 - first_order);
}

double bound(const Expected& expected, const Precision& precision, Type accum) {
  const Spacing& out = kSpacings[static_cast<size_t>(precision.out)];
  const double size = std::fabs(expected.want);
  const double work = gamma(precision.depth, accum) * expected.mag +
                      (precision.ops * kRound + precision.mids * out.unit) * size + expected.extra;
  return work + out.unit * (size + work) + out.floor;
}

double round_to(Type type, double value) {
  const auto single = static_cast<float>(value);
  if (type == Type::kBF16) return bf16_to_float(float_to_bf16(single));
  if (type == Type::kF16) return f16_to_float(float_to_f16(single));
  return type == Type::kF32 ? single : value;
}

}  // namespace tf::sdk::contract
