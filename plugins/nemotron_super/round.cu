// Super's fused round: the kernel, compiled for the published checkpoint's formats.
#include "plugins/nemotron_super/round.h"
#include "sdk/fused/case.h"
#include "sdk/fused/kernel.cuh"

namespace tf::nemotron_super {
namespace {

const sdk::contract::Register kCases([](sdk::contract::Cases& cases) { sdk::fused::add_cases(cases, round_tuning()); });

}  // namespace

sdk::fused::Tuning round_tuning() {
  using enum sdk::Format;
  return sdk::fused::tuning_for<kFP8, kNVFP4, kBF16>();
}

}  // namespace tf::nemotron_super
