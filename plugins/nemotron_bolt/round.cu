// Bolt's fused round: the kernel, compiled for the published checkpoint's formats, and its tuning.
#include "plugins/nemotron_bolt/round.h"
#include "sdk/fused/case.h"
#include "sdk/fused/kernel.cuh"

namespace tf::nemotron_bolt {
namespace {

const sdk::contract::Register kCases([](sdk::contract::Cases& cases) { sdk::fused::add_cases(cases, round_tuning()); });

}  // namespace

sdk::fused::Tuning round_tuning() {
  using enum sdk::Format;
  sdk::fused::Tuning tuning = sdk::fused::tuning_for<kNVFP4, kIQ2_XXS, kQ8_0, kBF16>();
  tuning.stage_bytes = 18 * 2 * sdk::chunk_bytes(kNVFP4);  // of 132 SMs, each has 18 units of Mamba's in_proj
  return tuning;
}

}  // namespace tf::nemotron_bolt
