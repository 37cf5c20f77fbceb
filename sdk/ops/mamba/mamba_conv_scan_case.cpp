#include <algorithm>
#include <cmath>

#include "sdk/contract/op.h"
#include "sdk/ops/mamba/conv_scan.h"

namespace tf::sdk::contract {
namespace {

// rows: the steps, of which all but the last are replayed; n: heads * head_dim; k: the state's size; variant: head_dim.
void conv_scan(Trial& trial) {
  const auto [steps, inner, state_size, head_dim] = trial.shape();
  const uint32_t heads = inner / head_dim;
  const uint32_t groups = heads % 16 == 0 ? 8 : 2 - heads % 2;
  const uint32_t channels = inner + 2 * groups * state_size;
  const uint32_t width = channels + heads;
  const uint32_t length = kConvTaps - 1 + steps;  // of the ring: as short as the op allows
  // An odd number of steps starts the stream, and an even one wraps around the ring.
  const uint32_t position = steps % 2 == 1 ? steps - 1 : 3 * length + 1;
  const Window window{.lane = 1, .rows = 1, .position = position, .replay_rows = steps - 1};

  Table by_age = trial.random("inputs", std::min(position + 1, steps + kConvTaps - 1), width, -1, 1);
  trial.plant(by_age);
  Table projected(1, width);
  std::ranges::copy(by_age[0], projected[0].begin());
  Table rings(2 * length, width, NAN);
  for (uint32_t age = 1; age < by_age.rows; ++age) {
    std::ranges::copy(by_age[age], rings[length + (position - age) % length].begin());
  }
  const auto random = [&](const char* name, uint32_t count, float low, float high) {
    return trial.input(trial.random(name, 1, count, low, high).values);
  };
  const Rows between{static_cast<float*>(trial.scratch(sizeof(float) * steps * padded(width + 3 * heads))),
                     width + 3 * heads};
  const Tensor ring = trial.state(rings, Layout::kOpenRows);
  const Tensor output = trial.output(1, inner, Layout::kOpenRows);
  const MambaConvScan op{
      {as_rows(trial.input(projected, Layout::kOpenRows)),
       0,
       channels,
       heads,
       kConvTaps,
       random("taps", channels * kConvTaps, -1, 1),
       random("bias", width, -1, 1),
       random("rates", heads, -2, -0.01F),
       {ring.as<float>(), length, width, ring.stride()},
       between},
      {between, heads, head_dim, groups, state_size, random("skip", heads, -2, 2),
       as_rows(trial.state(trial.random("state", 2, inner * state_size, -1, 1), Layout::kOpenRows)), as_rows(output)}};
  const Pass pass = pass_of(trial, Role::kDecode, batch_of({window}));
  trial.run([&] { launch_op(trial, pass, op); },
            [&] {
              launch_op(trial, pass, op.conv);
              launch_op(trial, pass, op.scan);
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

void add_mamba_conv_scan_cases(Cases& cases) {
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
                           .replaces = {"mamba_conv.decode", "mamba_scan.decode"},
                           .ops = {MambaConvScan::kName}});
}

}  // namespace tf::sdk::contract
