// What a kernel registers. docs/kernel-contract.md works through an example.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sdk/base/tensors.h"
#include "sdk/contract/bound.h"

namespace tf::sdk::contract {

class Trial;

using sdk::Where;
enum class Gate : uint8_t { kNonFinite, kRepeat, kShapes, kSums, kRows };

// What a row's bytes must not depend on.
enum class Invariance : uint8_t {
  kNone,
  kRound,  // its place in a round, and the round's size
  kCut,    // where its prompt was cut
};

// A case that has no use for a dimension leaves it 0.
struct Shape {
  uint32_t rows = 0;
  uint32_t n = 0;        // outputs a row
  uint32_t k = 0;        // terms a sum
  uint32_t variant = 0;  // the case's own: an epilogue, a group count

  bool operator==(const Shape&) const = default;
};

struct Tile {
  uint32_t size = 0;  // 0: the dimension has no edges
  uint32_t step = 1;  // between valid sizes
  uint32_t least = 1;
};

struct Tiles {
  Tile rows{};
  Tile n{};
  Tile k{};
};

// A failure that is tolerated. The run fails once the gate passes.
struct Known {
  Gate gate;
  std::string reason;
};

// How far half-precision sums must miss in the sums gate. Less than 100 needs a reason.
struct SumsMargin {
  double factor = 100;
  std::string reason{};
};

struct Case {
  std::string name{};
  // Makes the inputs, launches and checks, for any shape and gate. Throws Error(TF_UNSUPPORTED) to refuse a shape.
  std::function<void(Trial&)> body{};
  // The GPU functions that it launches, by their records' names; * matches any run of characters.
  std::vector<std::string> kernels{};
  std::vector<Shape> served{};  // most gates start from the first
  std::vector<Shape> small{};   // in place of `served`, for CI and sanitizers
  Tiles tiles{};
  Type accum = Type::kExact;  // the sums gate is for kF32
  Invariance invariance = Invariance::kNone;
  std::string nan_rule{};    // in words, where non-finite values do not propagate as in float64
  bool takes_floats = true;  // false: there is nowhere to plant such values
  SumsMargin margin{};
  std::vector<std::string> replaces{};  // the cases whose kernels' bytes it must equal
  std::vector<Known> known{};
  std::optional<Gate> planted{};  // a control, which runs at this gate alone and must fail there
  // The kName of each op that the body runs through launch_op(). A Replacement for one of them gets a copy of the case.
  std::vector<std::string> ops{};
  uint32_t least_capability = 0;  // as 90 for sm_90: on older cards its kernels are never launched, and it is not run
  // Set by Cases::add.
  Where where = Where::kCpu;
  bool tests_replacement = false;
};

// The targets in this build.
#ifdef TF_WITH_CUDA
inline constexpr Where kTargets[] = {Where::kCpu, Where::kCuda};
#else
inline constexpr Where kTargets[] = {Where::kCpu};
#endif

class Cases {
 public:
  // Passed over if the build lacks that target.
  void add(Where where, Case entry);
  // For every target in the build.
  void add(const Case& entry);

  const std::vector<Case>& all() const { return cases_; }

 private:
  std::vector<Case> cases_;
};

// Puts a plugin's own cases under the contract:  const contract::Register kCases(add_my_cases);
struct Register {
  explicit Register(void (*add)(Cases&)) noexcept;

  void (*add)(Cases&);
  const Register* next;
};

// A plugin that defines one of these fails its run if its image holds a kernel that no case declares.
struct RequireCoverage {
  RequireCoverage() noexcept;
};

// "rows 8, n 4096, k 1024".
std::string describe(const Shape& shape);

}  // namespace tf::sdk::contract
