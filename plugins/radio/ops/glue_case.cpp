#include <array>
#include <string>

#include "plugins/radio/ops/case_values.h"
#include "plugins/radio/ops/glue.h"

namespace tf::radio {
namespace {

enum class Residual : uint8_t { kNone, kSeparate, kInPlace };

constexpr std::array kActivationNames = {"none", "tanh_gelu", "erf_gelu", "relu2"};
constexpr std::array kResidualNames = {"", ".residual", ".in_place"};

// The buffers of an op's last step, and what it should make of a value.
class Ending {
 public:
  Ending(Trial& trial, Activation activation, Residual residual) : trial_(trial) {
    const Shape& shape = trial.shape();
    if (residual != Residual::kNone) {
      residual_ = trial.rows("residual", shape.n, -4, 4);
      trial.round(residual_, Type::kBF16);
    }
    out_ = residual == Residual::kInPlace ? trial.state(residual_, Layout::kBf16)
                                          : trial.output(shape.rows, shape.n, Layout::kBf16);
    op = {activation, nullptr, out_.as<uint16_t>(), shape.rows, shape.n};
    if (residual == Residual::kInPlace) op.residual = op.out;
    if (residual == Residual::kSeparate) op.residual = trial.input(residual_, Layout::kBf16).as<uint16_t>();
  }

  // A GELU is x / 2 times 1 + f, where f is within 2 ulp, under 1, and moves by less than the 5 roundings of its
  // argument; two more are the sum's and the product's. The erf form has less: 2 for its fit, 4 for the
  // exponential and 1 for the difference. With a residual, the activation is rounded before the sum.
  template <typename Input>
  void check(const Input& input) const {
    const bool gelu = op.activation == Activation::kTanhGelu || op.activation == Activation::kErfGelu;
    trial_.check(out_, {.precision = {.out = Type::kBF16, .ops = 2}, .cost = 16}, [&](uint32_t row, uint32_t column) {
      const double x = input(row, column);
      Expected expected{formula::activate(op.activation, x)};
      if (gelu) expected.extra = std::fabs(x) / 2 * (4 + 5 + 2) * kRound;
      if (op.residual == nullptr) return expected;
      expected.extra += (unit(Type::kBF16) + kRound) * (std::fabs(expected.want) + expected.extra);
      expected.want += residual_[row][column];
      return expected;
    });
  }

  cuda::Finish op;

 private:
  Trial& trial_;
  Table residual_;
  Tensor out_;
};

// The variant is the residual.
void pointwise(Trial& trial, Activation activation) {
  Table x = trial.rows("x", trial.shape().n, -8, 8);
  trial.plant(x);
  const Ending ending(trial, activation, static_cast<Residual>(trial.shape().variant));
  const cuda::Pointwise op{bf16_input(trial, x), ending.op};
  run_op(trial, {}, op);
  ending.check([&](uint32_t row, uint32_t column) { return x[row][column]; });
}

// kBias is the glue with nothing after its bias. kUnrounded, a control, has a reference that leaves a rounding out.
enum class Kernel : uint8_t { kBias, kGlue, kUnrounded };

void biased(Trial& trial, Kernel kernel, Activation activation, Residual residual) {
  const Shape& shape = trial.shape();
  Table sums = trial.rows("sums", shape.n, -6, 6);
  Table bias = trial.random("bias", 1, shape.n, -2, 2);
  trial.plant(sums);
  const Ending ending(trial, activation, residual);
  const cuda::Glue op{trial.input(sums.values), bf16_input(trial, bias), ending.op};
  if (kernel != Kernel::kGlue) {
    run_op(trial, {}, op);
  } else {
    auto* between = static_cast<uint16_t*>(trial.scratch(sums.values.size() * sizeof(uint16_t)));
    const auto originals = [&] {
      launch_op(trial, {}, cuda::Glue{op.sums, op.bias, {.out = between, .rows = shape.rows, .width = shape.n}});
      launch_op(trial, {}, cuda::Pointwise{between, op.finish});
    };
    trial.run([&] { launch_op(trial, {}, op); }, originals);
  }
  ending.check([&](uint32_t row, uint32_t column) {
    const double sum = double{sums[row][column]} + bias[0][column];
    return kernel == Kernel::kGlue ? round_to(Type::kBF16, sum) : sum;
  });
}

Case elementwise_case(const std::string& name, const std::string& kernel) {
  return {.name = name,
          .kernels = {kernel},
          .served = {{kLargestPassRows, 1280}, {kLargestPassRows, 5120}},
          .small = {{9, 1032}, {1, 8}}};
}

// Variant 0 is bias and GELU; 1 is bias and the residual, and 2 the same with a layer scale.
void cpu_glue(Trial& trial) {
  const Shape shape = trial.shape();
  Table x = trial.rows("x", shape.n, -8, 8);
  const Table residual = trial.rows("residual", shape.n, -8, 8);
  const Table vectors = trial.random("vectors", 2, shape.n, -2, 2);
  trial.plant(x);
  const Tensor product = trial.state(x);
  const Tensor stream = trial.state(residual);
  const Tensor given = trial.input(vectors);
  trial.run([&] {
    for (uint32_t row = 0; row < x.rows; ++row) {
      cpu::add_bias(product[row], given[0]);
      if (shape.variant == 0) cpu::erf_gelu(product[row]);
      if (shape.variant != 0)
        cpu::add_branch(product[row], given[1].first(shape.variant == 2 ? shape.n : 0), stream[row]);
    }
  });
  trial.check(shape.variant == 0 ? product : stream, {}, [&](uint32_t row, uint32_t column) {
    const double biased = x[row][column] + vectors[0][column];  // summed in fp32, as in the kernel
    // 1 + erf is off by its argument's two roundings, 1 ulp and the sum's own, which is at most 5 roundings of 1.
    if (shape.variant == 0) {
      return Expected{formula::activate(Activation::kErfGelu, biased), 0, gamma(5) * std::fabs(biased) / 2};
    }
    const double branch = shape.variant == 2 ? vectors[1][column] * biased : biased;
    return Expected{residual[row][column] + branch, 0, kRound * std::fabs(branch)};
  });
}

void add_glue_cases(Cases& cases) {
  for (const auto& [variant, name] :
       {std::pair{0U, "bias_gelu"}, {1U, "bias_residual"}, {2U, "bias_scaled_residual"}}) {
    cases.add(Where::kCpu, {.name = name,
                            .body = cpu_glue,
                            .served = {{48, 5120, 0, variant}, {48, 1280, 0, variant}},
                            .small = {{9, 131, 0, variant}},
                            .invariance = Invariance::kRound});
  }

  Case bias = elementwise_case("bias", "glue<(Activation)0>");
  bias.body = [](Trial& trial) { biased(trial, Kernel::kBias, Activation::kNone, Residual::kNone); };
  bias.served.insert(bias.served.end(), bias.small.begin(), bias.small.end());
  cases.add(Where::kCuda, bias);

  for (size_t a = 0; a < kActivationNames.size(); ++a) {
    const auto activation = static_cast<Activation>(a);
    const std::string name = kActivationNames[a];
    const std::string argument = "<(Activation)" + std::to_string(a) + ">";
    Case plain = elementwise_case("pointwise." + name, "pointwise" + argument);
    plain.body = [=](Trial& trial) { pointwise(trial, activation); };
    plain.served = {{kSquarePassRows, 4304}, {kLargestPassRows, 5120}, {kLargestPassRows, 1280, 0, 2}, {9, 1032, 0, 1}};
    plain.small = {{9, 1032}, {9, 1032, 0, 1}, {1, 8, 0, 2}};
    cases.add(Where::kCuda, plain);

    for (size_t r = 0; r < kResidualNames.size(); ++r) {
      Case fused = elementwise_case("glue." + name + kResidualNames[r], "glue" + argument);
      fused.body = [=](Trial& trial) { biased(trial, Kernel::kGlue, activation, static_cast<Residual>(r)); };
      fused.replaces = {bias.name, plain.name};
      cases.add(Where::kCuda, fused);
    }
  }

  cases.add(Where::kCuda,
            {.name = "planted.glue_without_bias_rounding",
             .body = [](Trial& trial) { biased(trial, Kernel::kUnrounded, Activation::kErfGelu, Residual::kNone); },
             .served = {{9, 1280}},
             .planted = Gate::kShapes});
}

const Register kCases(add_glue_cases);

}  // namespace
}  // namespace tf::radio
