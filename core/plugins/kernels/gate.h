// Gate 5 of the kernel contract: every recorded launch fits every card that would run it.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "core/device/target.h"
#include "core/plugins/kernels/limits.h"

namespace tf::core {

// One for each kernel, and with a card one for the table of limits itself. It passes if it has no problems.
struct LimitsLine {
  std::string name;
  std::vector<std::string> problems;
  std::string evidence;  // the problems, or else the figures
};

struct LimitsControl {
  std::string name;
  bool red = false;
  std::string evidence;
};

struct LimitsReport {
  std::vector<LimitsLine> kernels;
  std::vector<LimitsControl> controls;
  std::vector<std::string> notes;  // what was checked, and what was not

  // A control that fits is a problem too.
  size_t problem_count() const;
};

// The table level needs no GPU. With a `card`, every function is also loaded there and held to its record.
LimitsReport run_limits_gate(const tf_kernels* table, const std::optional<SmLimits>& card);
// Uses the target's card, if it has one.
LimitsReport run_limits_gate(const Plugin& plugin, const Target& target);

}  // namespace tf::core
