// The cases of prep and prep_back.
#include "sdk/contract/norms.h"
#include "sdk/contract/op.h"
#include "sdk/ops/attention_backward/case_bodies.h"
#include "sdk/ops/attention_backward/formula.h"

namespace tf::sdk::attention_backward {
namespace {

using namespace contract;
using formula::Values;
using formula::View;

constexpr double kRhoRounds = 3;   // the mean and epsilon, halved by the root; the root; the reciprocal
constexpr double kTurnRounds = 6;  // sincosf's 2 ulp, a product and a sum

// A lane's chain, then the butterfly.
double warp_depth(const Geometry& g) { return g.head_dim / 32.0 + 5; }

Values widen_head(const Table& table, uint32_t row, uint32_t slot, uint32_t head_dim) {
  return formula::widen(table[row].subspan(slot * head_dim, head_dim));
}

// The sizes of the terms of each value of a turned head.
Values turned_sizes(View head, View angles) {
  Values sizes(head.size());
  for (size_t i = 0; i < head.size(); ++i) {
    sizes[i] = std::fabs(head[i]);
    if (i >= 2 * angles.size()) continue;
    const double angle = angles[i % angles.size()];
    const double partner = head[(i + angles.size()) % (2 * angles.size())];
    sizes[i] = std::fabs(head[i] * std::cos(angle)) + std::fabs(partner * std::sin(angle));
  }
  return sizes;
}

// Projected, on the host. Slots count query heads and then key heads.
struct Inputs {
  Inputs(Trial& trial, const Precision& of_rho)
      : g(geometry_of(trial, trial.shape().k)),
        q(in_bf16(trial, trial.rows("q", 2 * g.heads * g.head_dim, -4, 4))),
        k(in_bf16(trial, trial.rows("k", g.kv_heads * g.head_dim, -0.004F, 0.004F))),  // so that epsilon matters
        q_gain(trial.random("q gain", 1, g.head_dim, -2, 2)),
        k_gain(trial.random("k gain", 1, g.head_dim, -2, 2)),
        frequencies(trial.random("frequencies", 1, g.rotary_pairs, 0, 1)) {
    trial.plant(k);
    if (!trial.exact_sums()) return;
    for (Table* table : {&q, &k}) make_squares_exact(trial, *table, g.head_dim, of_rho);
  }

  Projected place(Trial& trial) const {
    return {bf16_input(trial, q), bf16_input(trial, k), f32_input(trial, q_gain), f32_input(trial, k_gain),
            f32_input(trial, frequencies)};
  }
  Values x(uint32_t row, uint32_t slot) const {
    return slot < g.heads ? widen_head(q, row, 2 * slot, g.head_dim) : widen_head(k, row, slot - g.heads, g.head_dim);
  }
  Values gain(uint32_t slot) const { return formula::widen((slot < g.heads ? q_gain : k_gain).values); }
  Values angles(uint32_t row) const {
    return formula::rotary_angles(formula::widen(frequencies.values), g.first_position + row);
  }

  Geometry g;
  Table q, k, q_gain, k_gain, frequencies;
};

// The norm's bf16 value is known exactly unless its fp32 error spans a tie, and then it is one of two.
std::vector<Expected> expect_prep(const Inputs& in, uint32_t row, uint32_t slot, bool exact_sums) {
  // One rounding more than the kernel's, since round_to goes by way of fp32.
  const double slack = gamma((exact_sums ? 0 : warp_depth(in.g) / 2) + kRhoRounds + 2 + 1);
  Values middle;
  Values doubt;
  for (const double normed : formula::rms_norm(in.x(row, slot), in.gain(slot), in.g.epsilon)) {
    const double low = round_to(Type::kBF16, normed * (1 - slack));
    const double high = round_to(Type::kBF16, normed * (1 + slack));
    middle.push_back((low + high) / 2);
    doubt.push_back(std::fabs(high - low) / 2);
  }
  const Values angles = in.angles(row);
  const Values want = formula::turn(middle, angles);
  const Values sizes = turned_sizes(middle, angles);
  doubt = turned_sizes(doubt, angles);
  std::vector<Expected> expected;
  for (size_t i = 0; i < want.size(); ++i) {
    const double before_rounding = doubt[i] + gamma(kTurnRounds) * (sizes[i] + doubt[i]);
    expected.push_back({want[i], 0, before_rounding * (1 + unit(Type::kBF16))});
  }
  return expected;
}

// dx = a - b with a = rho * w * g and b = rho^3 * x * along_x / D. The squares' sum enters a at half its error and b
// at one and a half, and along_x enters b.
std::vector<Expected> expect_prep_back(const Inputs& in, uint32_t row, uint32_t slot, View d) {
  const Values x = in.x(row, slot);
  const Values gain = in.gain(slot);
  const Values angles = in.angles(row);
  const Values want = formula::prep_back(x, gain, angles, in.g.epsilon, d);
  const Values sizes = turned_sizes(d, angles);
  const double rho = 1 / std::sqrt(formula::dot(x, x) / in.g.head_dim + in.g.epsilon);
  double along_x = 0;
  for (size_t i = 0; i < x.size(); ++i) along_x += std::fabs(gain[i] * x[i]) * sizes[i];
  // Beside the turn: the gain and the last two steps; for b also rho's square, the mean and their product.
  const double of_a = gamma(kTurnRounds + 3 + kRhoRounds);
  const double of_b = gamma(kTurnRounds + 6 + 3 * kRhoRounds);
  std::vector<Expected> expected;
  for (size_t i = 0; i < x.size(); ++i) {
    const double a = rho * std::fabs(gain[i]) * sizes[i];
    const double b = rho * rho * rho * std::fabs(x[i]) * along_x / in.g.head_dim;
    expected.push_back({want[i], a / 2 + 2.5 * b, of_a * a + of_b * b});
  }
  return expected;
}

constexpr Precision kOfPrep{.out = Type::kBF16};

}  // namespace

void check_prep(Trial& trial, const Kernels& kernels) {
  Inputs in(trial, {.out = Type::kBF16, .ops = kRhoRounds});
  const Geometry& g = in.g;
  const uint32_t normed = g.heads + g.kv_heads;
  Table v = in_bf16(trial, trial.rows("v", g.kv_heads * g.head_dim, -4, 4));
  trial.plant(in.q);
  trial.plant(v);

  const Tensor qkv = trial.output(g.rows, (normed + g.kv_heads) * g.head_dim, Layout::kBf16);
  const Prep op{g, in.place(trial), bf16_input(trial, v), qkv.as<uint16_t>()};
  trial.run([&] { kernels.prep(queue(trial), op); });

  trial.check(qkv, {.name = "qkv", .precision = kOfPrep},
              head_by_head(normed + g.kv_heads, g.head_dim, [&](uint32_t row, uint32_t slot) {
                if (slot < normed) return expect_prep(in, row, slot, trial.exact_sums());
                std::vector<Expected> copied;
                for (const double value : widen_head(v, row, slot - normed, g.head_dim)) copied.push_back({value});
                return copied;
              }));
}

void check_prep_without_first_rounding(Trial& trial) {
  const Inputs in(trial, {});
  const Geometry& g = in.g;
  const Tensor got = trial.output(g.rows, g.head_dim);
  trial.run([&] {
    for (uint32_t row = 0; row < g.rows; ++row) {
      const Values turned = formula::prep(in.x(row, 0), in.gain(0), in.angles(row), g.epsilon);
      for (uint32_t i = 0; i < g.head_dim; ++i) got[row][i] = round_to(Type::kBF16, turned[i]);
    }
  });
  trial.check(got, {.precision = kOfPrep}, row_by_row([&](uint32_t row) { return expect_prep(in, row, 0, false); }));
}

void check_prep_back(Trial& trial, const Kernels& kernels) {
  Inputs in(trial, {.ops = kRhoRounds});
  Geometry& g = in.g;
  Table dq = trial.rows("dq", g.heads * g.head_dim, -255, 255);
  Table dk = trial.rows("dk", g.kv_heads * g.head_dim, -255, 255);
  const Table before = trial.rows("before", in.q.width, -1, 1);
  trial.plant(dq);
  if (trial.exact_sums()) {  // along_x is exact too if w * g is an integer
    g.rotary_pairs = 0;
    in.frequencies = {};
    for (Table* table : {&dq, &dk, &in.q_gain, &in.k_gain}) {
      for (float& value : table->values) value = std::round(value);
    }
  }

  const Tensor d_q = trial.state(before);
  const Tensor d_k = trial.output(g.rows, dk.width);
  const PrepBack op{g, in.place(trial), f32_input(trial, dq), f32_input(trial, dk), d_q.as<float>(), d_k.as<float>()};
  trial.run([&] { kernels.prep_back(queue(trial), op); });

  const Precision precision{.depth = warp_depth(g)};
  trial.check(d_q, {.name = "q's dx", .precision = precision},
              head_by_head(2 * g.heads, g.head_dim, [&](uint32_t row, uint32_t slot) {
                if (slot % 2 == 0)
                  return expect_prep_back(in, row, slot / 2, widen_head(dq, row, slot / 2, g.head_dim));
                std::vector<Expected> kept;
                for (const double value : widen_head(before, row, slot, g.head_dim)) kept.push_back({value});
                return kept;
              }));
  trial.check(d_k, {.name = "k's dx", .precision = precision},
              head_by_head(g.kv_heads, g.head_dim, [&](uint32_t row, uint32_t head) {
                return expect_prep_back(in, row, g.heads + head, widen_head(dk, row, head, g.head_dim));
              }));
}

}  // namespace tf::sdk::attention_backward
