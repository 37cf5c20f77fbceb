#include <algorithm>
#include <cmath>

#include "sdk/contract/cuda.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/mamba_conv_scan/cuda.h"
#endif

namespace tf::sdk::contract {

#ifdef TF_WITH_CUDA
namespace {

// rows: the steps, of which all but the last are replayed; n: heads * head_dim; k: the state's size; variant: head_dim.
void conv_scan(Trial& trial) {
  const auto [steps, inner, state_size, head_dim] = trial.shape();
  const uint32_t heads = inner / head_dim;
  const uint32_t groups = heads % 16 == 0 ? 8 : 2 - heads % 2;
  const uint32_t channels = inner + 2 * groups * state_size;
  const uint32_t width = channels + heads;
  // An odd number of steps starts the stream, and an even one wraps around the ring.
  const uint32_t position = steps % 2 == 1 ? steps - 1 : 3 * cuda::kRingRows + 1;
  const Window window{.lane = 1, .rows = 1, .position = position, .replay_rows = steps - 1};

  Table by_age = trial.random("inputs", std::min(position + 1, steps + cuda::kConvTaps - 1), width, -1, 1);
  trial.plant(by_age);
  Table projected(1, width);
  std::ranges::copy(by_age[0], projected[0].begin());
  Table rings(2 * cuda::kRingRows, width, NAN);
  for (uint32_t age = 1; age < by_age.rows; ++age) {
    std::ranges::copy(by_age[age], rings[cuda::kRingRows + (position - age) % cuda::kRingRows].begin());
  }
  const auto random = [&](const char* name, uint32_t count, float low, float high) {
    return trial.input(trial.random(name, 1, count, low, high).values);
  };
  const cuda::Rows between{static_cast<float*>(trial.scratch(sizeof(float) * steps * cuda::padded(width + 3 * heads))),
                           width + 3 * heads};
  const Tensor output = trial.output(1, inner, Layout::kOpenRows);
  const cuda::MambaConvScan op{
      {as_rows(trial.input(projected, Layout::kOpenRows)), 0, channels, heads,
       random("taps", channels * cuda::kConvTaps, -1, 1), random("bias", width, -1, 1),
       random("rates", heads, -2, -0.01F), as_rows(trial.state(rings, Layout::kOpenRows)), between},
      {between, heads, head_dim, groups, state_size, random("skip", heads, -2, 2),
       as_rows(trial.state(trial.random("state", 2, inner * state_size, -1, 1), Layout::kOpenRows)), as_rows(output)}};
  const cuda::Pass pass = pass_of(trial, cuda::Role::kDecode, batch_of({window}));
  trial.run([&] { run(queue(trial), pass, op); },
            [&] {
              run(queue(trial), pass, op.conv);
              run(queue(trial), pass, op.scan);
            });

  const auto is_finite = [](const Table& table) {
    return std::ranges::all_of(table.values, [](float value) { return std::isfinite(value); });
  };
  const Table got = trial.read(output);
  trial.judge(got, inner, [&](uint32_t /*row*/) {
    return is_finite(got) == is_finite(by_age) ? "" : "the outputs are not finite exactly when the inputs are";
  });
}

}  // namespace
#endif

void add_mamba_conv_scan_cases([[maybe_unused]] Cases& cases) {
#ifdef TF_WITH_CUDA
  cases.add(Where::kCuda, {.name = "mamba_conv_scan",
                           .body = conv_scan,
                           .kernels = {"mamba_conv_scan_head"},
                           .served = {{8, 1024, 128, 64},
                                      {1, 8192, 128, 64},
                                      {2, 8192, 128, 64},
                                      {9, 480, 68, 80},
                                      {32, 256, 128, 128},
                                      {17, 12, 100, 4}},
                           .small = {{10, 40, 128, 20}, {1, 12, 68, 4}},
                           .nan_rule = "those of the two kernels that it replaces",
                           .margin = {.reason = "its sums are those of the kernels that it replaces"},
                           .replaces = {"mamba_conv.decode", "mamba_scan.decode"}});
#endif
}

}  // namespace tf::sdk::contract
