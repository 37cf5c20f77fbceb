// Linked into the outsider's plugin, it adds one of each thing that must fail a run, and one that must not.
#include "sdk/contract/controls.h"

namespace tf::sdk::contract {
namespace {

void add_faults(Cases& cases) {
  Case entry = planted_case(Flaw::kDropsLast);
  entry.name = "wrong";
  cases.add(Where::kCpu, entry);
  entry.name = "tolerated";
  entry.known = {{Gate::kShapes, "loses a term"}};
  cases.add(Where::kCpu, entry);
  entry = planted_case(Flaw::kNone);
  entry.name = "flawless_control";
  entry.planted = Gate::kShapes;
  cases.add(Where::kCpu, entry);
}

const Register kFaults(add_faults);
const RequireCoverage kEveryKernelHasACase;

}  // namespace
}  // namespace tf::sdk::contract
