#include <algorithm>
#include <cmath>

#include "sdk/contract/op.h"
#include "sdk/contract/weights.h"
#include "sdk/ops/linear/gated.h"

namespace tf::sdk::contract {
namespace {

// Every row goes to every expert.
ExpertGroups to_all_experts(Trial& trial, uint32_t experts) {
  const uint32_t rows = trial.shape().rows;
  constexpr uint32_t kTaskRows = task_rows(Role::kPrefill);
  ExpertGroups groups{.experts = experts, .top_k = experts};
  std::vector<ExpertTask> tasks;
  std::vector<uint32_t> row_of_slot;
  for (uint32_t expert = 0; expert < experts; ++expert) {
    for (uint32_t i = 0; i * kTaskRows < rows; ++i)
      tasks.push_back(nth_task({expert, expert * rows, rows}, i, kTaskRows));
    for (uint32_t row = 0; row < rows; ++row) row_of_slot.push_back((row + expert) % rows);
  }
  tasks.resize(groups.most_tasks(rows, Role::kPrefill));
  groups.tasks = trial.input(tasks);
  groups.row_of_slot = trial.input(row_of_slot);
  return groups;
}

// variant: the experts, or 0 for none.
void gated_linear(Trial& trial, Format format) {
  const Shape& shape = trial.shape();
  const uint32_t matrices = std::max(shape.variant, 1U);
  const uint32_t slots = shape.rows * matrices;
  Table x = trial.rows("x", shape.k, -1, 1);
  trial.round(x, Type::kBF16);
  trial.plant(x);
  const auto sums = [&] {
    return Rows{static_cast<float*>(trial.scratch(sizeof(float) * slots * padded(shape.n), 0xFF)), shape.n};
  };
  const Linear up{.weights = Weights::of(trial, format, 2 * matrices, shape.n, shape.k).packed(),
                  .input = as_operand(trial.input(x, Layout::kOperand)),
                  .sums = sums(),
                  .groups = shape.variant > 0 ? to_all_experts(trial, shape.variant) : ExpertGroups{},
                  .gather = shape.variant > 0,
                  .items_drawn = static_cast<uint32_t*>(trial.scratch(sizeof(uint32_t)))};
  Linear gate = up;
  gate.weights.data += matrices * up.weights.matrix_bytes();
  gate.weights.scales += matrices;
  gate.sums = sums();
  const Tensor y = trial.output(slots, shape.n, Layout::kOperand);
  const GatedLinear op{gate, up, {Activation::kSilu, gate.sums, up.sums, {}, as_operand(y), matrices}};
  const Pass pass = pass_of(trial, Role::kPrefill);
  trial.run(
      [&] {
#ifdef TF_WITH_CUDA
        cuda::persistent_linear(queue(trial), op.whole(), pass, &op.gate);
#endif
      },
      [&] {
        launch_op(trial, pass, op.gate);
        launch_op(trial, pass, op.up);
        launch_op(trial, pass, op.activate);
      });

  const auto is_finite = [](const Table& table) {
    return std::ranges::all_of(table.values, [](float value) { return std::isfinite(value); });
  };
  const Table got = trial.read(y);
  const bool agree = is_finite(got) == is_finite(x);
  trial.judge(got, shape.k,
              [&](uint32_t /*row*/) { return agree ? "" : "the outputs are not finite exactly when the inputs are"; });
}

}  // namespace

void add_gated_linear_cases(Cases& cases) {
  for (const Format format : kAllFormats) {
    if (!cuda::has_hopper_gemm(format)) continue;
    const std::string name = format_name(format);
    cases.add(Where::kCuda, {.name = "gated_linear." + name,
                             .body = [=](Trial& trial) { gated_linear(trial, format); },
                             .kernels = {"hopper_persistent_gemm<*>"},
                             .served = {{2048, 12288, 4096}, {1, 300, 512}, {107, 300, 512}, {400, 512, 2048, 5}},
                             .small = {{65, 260, 256}, {19, 40, 512, 3}},
                             .nan_rule = "those of the three kernels that it replaces",
                             .margin = {.reason = "its sums are those of the kernels that it replaces"},
                             .replaces = {"linear." + name + ".prompt", "experts." + name + ".prompt"},
                             .ops = {GatedLinear::kName}});
  }
}

}  // namespace tf::sdk::contract
