// A program is a list of steps. A step is an op bound to one target's kernel, or a stage for traces to report.
#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sdk/program/op.h"

namespace tf::sdk {

// In a CUDA graph, side steps run beside main ones. Running the steps in order is always right too.
enum class Branch : uint8_t { kMain, kSide };

// A set of kinds of pass. A round of one row is bound by the number of its kernels, so it often has steps of its own.
using Passes = uint8_t;
inline constexpr Passes kPrefills = 1;
inline constexpr Passes kLoneRows = 2;
inline constexpr Passes kNarrowRounds = 4;  // of up to one lane's deepest drafts
inline constexpr Passes kWideRounds = 8;
inline constexpr Passes kAllPasses = kPrefills | kLoneRows | kNarrowRounds | kWideRounds;

// [rows, width] values of 4 bytes, `stride` apart.
struct Stage {
  const char* dtype;  // "F32" or "I32"
  const void* data;
  uint32_t width;
  uint32_t stride;
};

struct Step {
  std::string name;
  std::any op{};
  // One of these three.
  std::function<void(const cpu::Queue&, const Pass&)> on_cpu{};
  std::function<void(const cuda::Queue&, const Pass&)> on_cuda{};
  std::optional<Stage> stage{};

  Passes passes = kAllPasses;
  Branch branch = Branch::kMain;
  bool joins = false;         // it also follows all that is listed before it on the other branch
  bool replays = false;       // it brings recurrent state up to date, and so is also given runs of no rows
  bool replaced = false;      // its kernel is a Replacement
  bool stateless = false;     // it writes no state, so a prefill that is read only for that may end before it
  uint32_t rows_per_run = 0;  // if set, it works on this many rows for each run, in place of the pass's own
  double cost = 0;            // about its milliseconds, for programs that are run a part at a time

  // Null for another op.
  template <typename Op>
  const Op* as() const {
    return std::any_cast<Op>(&op);
  }

  bool serves(const Pass& pass) const {
    const Passes round = pass.rows == 1 ? kLoneRows : pass.rows <= kMaxDraftDepth + 1 ? kNarrowRounds : kWideRounds;
    return (passes & (pass.role == Role::kPrefill ? kPrefills : round)) != 0;
  }
  Pass view(const Pass& pass) const {
    return {pass.role, rows_per_run > 0 ? pass.runs * rows_per_run : pass.rows, pass.runs, pass.batch};
  }
  void run(const cpu::Queue& queue, const Pass& pass = {}) const { on_cpu(queue, view(pass)); }
  void run(const cuda::Queue& queue, const Pass& pass = {}) const { on_cuda(queue, view(pass)); }
};

using Steps = std::vector<Step>;

}  // namespace tf::sdk
