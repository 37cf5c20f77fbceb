// How far a kernel may be from float64. Everything here is counted from the kernel's steps; nothing is fitted.
#pragma once

#include <cmath>
#include <cstdint>

namespace tf::sdk::contract {

// kExact: never rounded. As an accumulator it says that nothing is summed.
enum class Type : uint8_t { kExact, kF64, kF32, kF16, kBF16 };

inline constexpr double kRound = 0x1p-24;  // one fp32 rounding; an error of 1 ulp is at most two

// One output in float64.
struct Expected {
  double want = 0;
  double mag = 0;    // the sum of its terms' sizes
  double extra = 0;  // a further absolute allowance, which the case derives

  void add(double term) {
    want += term;
    mag += std::fabs(term);
  }
};

struct Precision {
  Type out = Type::kF32;
  double depth = 0;  // the longest chain of roundings in a sum
  double ops = 0;    // fp32 roundings after the sums
  double mids = 0;   // roundings to `out` before the last one
};

// Half the relative spacing of the type's values.
double unit(Type type);
// The relative error of a chain of `depth` roundings.
double gamma(double depth, Type accum = Type::kF32);
double bound(const Expected& expected, const Precision& precision, Type accum);
// To the nearest value of the type, by way of fp32.
double round_to(Type type, double value);

// Tensor cores truncate, which costs two roundings: each product as it is aligned, and the total after every four or
// more of them.
constexpr double tensor_core_depth(double terms) { return 2 * (terms + terms / 4); }

// In roundings. CUDA's __expf is within 2 + 1.173 |x| ulp, and the C library's exp within 1.
inline double exp_rounds(double x) { return 2 * (2 + 1.173 * std::fabs(x)); }
// x / (1 + exp(-x)): the exponential, a sum, and __fdividef's 2 ulp.
inline double silu_rounds(double x) { return exp_rounds(x) + 1 + 4; }

}  // namespace tf::sdk::contract
