#include "plugins/radio/ops/case_values.h"
#include "plugins/radio/ops/linear.h"

namespace tf::radio {
namespace {

// Variant 0 adds the residual in place, and 1 has a GELU. The scratch holds under half of the rows.
void linear(Trial& trial, bool with_glue) {
  const Shape shape = trial.shape();
  const bool gelu = shape.variant == 1;
  const float reach = 4 / std::sqrt(static_cast<float>(shape.k));
  Table x = trial.rows("x", shape.k, -1, 1);
  Table weight = trial.random("weight", shape.n, shape.k, -reach, reach);
  Table bias = trial.random("bias", 1, shape.n, -2, 2);
  Table residual = trial.rows("residual", shape.n, -4, 4);
  trial.round(residual, Type::kBF16);
  trial.plant(x);

  const Tensor out = gelu ? trial.output(shape.rows, shape.n, Layout::kBf16) : trial.state(residual, Layout::kBf16);
  const size_t scratch_values = size_t{shape.rows / 3 + 1} * shape.n;
  sdk::cuda::Blas blas(trial.rig().device());
  const cuda::ApplyLinear op{
      .x = bf16_input(trial, x),
      .weights = {bf16_input(trial, weight), bf16_input(trial, bias), shape.n, shape.k},
      .finish = {gelu ? Activation::kErfGelu : Activation::kNone, gelu ? nullptr : out.as<uint16_t>(),
                 out.as<uint16_t>(), shape.rows, shape.n},
      .blas = &blas,
      .scratch = {static_cast<float*>(trial.scratch(scratch_values * sizeof(float), 0xFF)), scratch_values}};
  trial.run([&] { with_glue ? run_with_glue(queue(trial), op) : launch_op(trial, {}, op); });

  // The biased sum may be rounded to bf16 before what follows. A GELU's slope is under 1.13, and its own error is as in
  // the glue's cases.
  trial.check(
      out, {.precision = {.out = Type::kBF16, .ops = 2}, .cost = 1.0 * shape.k}, [&](uint32_t row, uint32_t column) {
        Expected sum;
        for (uint32_t i = 0; i < shape.k; ++i) sum.add(double{x[row][i]} * weight[column][i]);
        sum.add(bias[0][column]);
        const double summing = gamma(tensor_core_depth(shape.k) + 2) * (sum.mag + std::fabs(residual[row][column]));
        const double error = summing + (unit(Type::kBF16) + kRound) * (std::fabs(sum.want) + summing);
        if (!gelu) return Expected{sum.want + residual[row][column], 0, error};
        const double own = (std::fabs(sum.want) + error) / 2 * (4 + 5 + 2) * kRound;
        return Expected{formula::activate(Activation::kErfGelu, sum.want), 0, 1.13 * error + own};
      });
}

void add_linear_cases(Cases& cases) {
  Case entry{.name = "linear.glue",
             .body = [](Trial& trial) { linear(trial, true); },
             .served = {{kSquarePassRows, 1280, 1280}, {kSquarePassRows, 5120, 1280, 1}},
             .small = {{11, 136, 72}, {11, 136, 72, 1}},
             .margin = {.reason = "the sums are cuBLASLt's"}};
  cases.add(Where::kCuda, entry);

  entry.name = "linear";
  entry.body = [](Trial& trial) { linear(trial, false); };
  entry.ops = {cuda::ApplyLinear::kName};
  cases.add(Where::kCuda, entry);
}

const Register kCases(add_linear_cases);

}  // namespace
}  // namespace tf::radio
