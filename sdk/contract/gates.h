#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sdk/contract/case.h"

namespace tf::sdk::contract {

class Rig;

inline constexpr Gate kGates[] = {Gate::kNonFinite, Gate::kRepeat, Gate::kShapes, Gate::kSums, Gate::kRows};

struct Outcome {
  uint32_t verdict;  // a TF_VERDICT_*
  std::string evidence;
};

const char* gate_name(Gate gate);

// The served shapes, then the first of them with one dimension at a time moved to its tile's edges.
std::vector<Shape> shapes_and_edges(const std::vector<Shape>& served, const Tiles& tiles);

// The case's verdict at the gate, known findings and planted flaws taken into account.
Outcome run_gate(Rig& rig, const Case& entry, Gate gate);

}  // namespace tf::sdk::contract
