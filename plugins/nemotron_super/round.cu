// Super's fused round: the kernel, compiled for the published checkpoint's formats, and its tuning.
#include "plugins/nemotron_super/round.h"
#include "sdk/fused/case.h"
#include "sdk/fused/kernel.cuh"

namespace tf::nemotron_super {
namespace {

const sdk::contract::Register kCases([](sdk::contract::Cases& cases) { sdk::fused::add_cases(cases, round_tuning()); });

}  // namespace

sdk::fused::Tuning round_tuning() {
  using enum sdk::Format;
  sdk::fused::Tuning tuning = sdk::fused::tuning_for<kFP8, kNVFP4, kBF16>();
  tuning.stage_bytes = 16 * 3 * sdk::chunk_bytes(kNVFP4);  // the experts' GEMMs keep 16 warps busy
  tuning.called_kib = {64, 64, 64};
  return tuning;
}

}  // namespace tf::nemotron_super
