#include "sdk/contract/runner.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "sdk/contract/coverage.h"
#include "sdk/contract/gates.h"
#include "sdk/contract/rig.h"
#include "sdk/cuda/hopper.h"
#include "sdk/records/launch_log.h"
#include "sdk/records/records.h"

namespace tf::sdk::contract {
namespace {

using Clock = std::chrono::steady_clock;

std::string full_name(const Case& entry) { return entry.name + (entry.where == Where::kCuda ? "/cuda" : "/cpu"); }

bool selected(std::string_view filter, const std::string& name) {
  const size_t comma = filter.find(',');
  if (name.find(filter.substr(0, comma)) != std::string::npos) return true;
  return comma != std::string_view::npos && selected(filter.substr(comma + 1), name);
}

Names image_names() {
  Names names;
  for (uint64_t i = 0; records::record_at(i) != nullptr; ++i) names.insert(records::record_at(i)->name);
  return names;
}

// Sees what this thread launches for as long as it lives.
class LaunchWatch {
 public:
  LaunchWatch() { records::launch_log = &functions_; }
  LaunchWatch(const LaunchWatch&) = delete;
  LaunchWatch& operator=(const LaunchWatch&) = delete;
  ~LaunchWatch() { records::launch_log = nullptr; }

  Names names() const {
    Names names;
    for (const void* function : functions_) {
      if (const tf_kernel_record* record = records::record_of(function)) names.insert(record->name);
    }
    return names;
  }

 private:
  std::vector<const void*> functions_;
};

class Runner {
 public:
  Runner(Rig& rig, const std::vector<Case>& cases, bool require_coverage, const Sink& sink)
      : rig_(rig), cases_(cases), sink_(sink), coverage_(cases, image_names(), require_coverage) {}

  void run(const std::string& filter) {
    const bool hopper = cuda::hopper_kernels_allowed(rig_.device().target->compute_capability);
    for (const Case& entry : cases_) {
      const std::string name = full_name(entry);
      if (!selected(filter, name)) continue;
      if (entry.where != rig_.where()) {
        report("", name, {TF_VERDICT_NOT_RUN, "another target's"});
      } else if (!hopper && std::ranges::any_of(entry.kernels, records::is_hopper_only)) {
        report("", name, {TF_VERDICT_NOT_RUN, "Hopper-only kernels are off"});
      } else if (rig_.device().target->compute_capability < entry.least_capability) {
        report("", name, {TF_VERDICT_NOT_RUN, "the card is too old for its kernels"});
        coverage_.confirm(entry, image_names());
      } else if (lost_) {
        report("", name, {TF_VERDICT_NOT_RUN, "the device was lost"});
      } else {
        run_case(entry, name);
      }
    }
    const bool all_ran = rig_.where() == Where::kCuda && filter.empty() && !rig_.small() && !lost_;
    for (const auto& [name, outcome] : coverage_.findings(all_ran, hopper)) report("coverage", name, outcome);
  }

 private:
  void report(const char* gate, const std::string& name, const Outcome& outcome) {
    const std::chrono::duration<double> spent = Clock::now() - std::exchange(reported_at_, Clock::now());
    sink_({TF_CONTRACT_RESULT_SIZE, outcome.verdict, gate, name.c_str(), outcome.evidence.c_str(), spent.count()});
  }

  // Byte equality proves something only if the original is itself held to float64, here or further down.
  bool is_grounded(const std::string& name, size_t steps_left) const {
    const auto found = std::ranges::find_if(
        cases_, [&](const Case& entry) { return entry.name == name && entry.where == rig_.where() && !entry.planted; });
    if (found == cases_.end() || steps_left == 0) return false;
    return std::ranges::all_of(found->replaces, [&](const auto& next) { return is_grounded(next, steps_left - 1); });
  }

  // A GPU that has faulted fails everything after.
  bool device_lost() const {
    try {
      rig_.finish();
      return false;
    } catch (const Error&) {
      return true;
    }
  }

  void run_case(const Case& entry, const std::string& name) {
    for (const std::string& original : entry.replaces) {
      if (is_grounded(original, cases_.size())) continue;
      report("replaces", name, {TF_VERDICT_FAIL, original + " is not a case that is held to float64"});
    }
    const LaunchWatch watch;
    for (const Gate gate : kGates) {
      if (lost_ || entry.planted.value_or(gate) != gate) continue;
      report(gate_name(gate), name, run_gate(rig_, entry, gate));
      lost_ = device_lost();
    }
    rig_.forget();
    if (entry.where == Where::kCuda && !entry.planted && !lost_ && records::record_at(0) != nullptr) {
      report("launched", name, coverage_.confirm(entry, watch.names()));
    }
  }

  Rig& rig_;
  const std::vector<Case>& cases_;
  const Sink& sink_;
  Coverage coverage_;
  bool lost_ = false;
  Clock::time_point reported_at_ = Clock::now();
};

}  // namespace

void run_cases(Rig& rig, const std::vector<Case>& cases, const std::string& filter, bool require_coverage,
               const Sink& sink) {
  Runner(rig, cases, require_coverage, sink).run(filter);
}

}  // namespace tf::sdk::contract
