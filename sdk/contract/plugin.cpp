#include "sdk/contract/plugin.h"

#include <utility>

#include "sdk/base/guarded.h"
#include "sdk/base/refusal.h"
#include "sdk/contract/controls.h"
#include "sdk/contract/rig.h"
#include "sdk/contract/runner.h"
#include "sdk/records/records.h"

namespace tf::sdk::contract {
namespace {

// Both are written only while the library loads.
const Register* registered = nullptr;
bool coverage_required = false;

}  // namespace

Register::Register(void (*add)(Cases&)) noexcept : add(add), next(std::exchange(registered, this)) {}

RequireCoverage::RequireCoverage() noexcept { coverage_required = true; }

tf_status run_contract(void (*add_first)(Cases&), const tf_device* device, const tf_contract_options* options,
                       tf_contract_sink sink, void* user, tf_error* error) {
  return guarded(error, [&] {
    checked(checked(device, TF_SIZE_THROUGH(tf_device, progress), "device").target, TF_SIZE_THROUGH(tf_target, threads),
            "target");
    checked(options, TF_SIZE_THROUGH(tf_contract_options, seed), "options");
    if (sink == nullptr) refuse_call("the sink is null");
    Cases cases;
    if (add_first != nullptr) add_first(cases);
    for (const Register* entry = registered; entry != nullptr; entry = entry->next) entry->add(cases);
    add_controls(cases);
    Rig rig(*device, options->seed, options->small != 0);
    run_cases(rig, cases.all(), options->filter != nullptr ? options->filter : "", coverage_required,
              [&](const tf_contract_result& result) { sink(user, &result); });
  });
}

}  // namespace tf::sdk::contract
