#include <algorithm>
#include <set>
#include <utility>

#include "sdk/contract/cuda.h"
#include "sdk/engine/limits.h"
#include "sdk/ops/route/cpu.h"
#include "sdk/ops/route/formula.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/route/cuda.h"
#endif

namespace tf::sdk::contract {
namespace {

// An exponential of 2 ulp, a sum and a quotient.
constexpr double kSigmoidRounds = 6;

// n: the experts; k: top_k; variant: 10 * groups + the groups kept, which also turns normalising off.
class Routing {
 public:
  explicit Routing(Trial& trial)
      : trial_(trial),
        rows_(trial.shape().rows),
        logits_(trial.rows("logits", trial.shape().n, -4, 4)),
        bias_(trial.random("bias", 1, trial.shape().n, 0, 0.25F).values) {
    moe_.top_k = trial.shape().k;
    moe_.routed_scale = 5;
    moe_.router_bias = {Format::kF32, logits_.width, reinterpret_cast<const std::byte*>(bias_.data())};
    if (trial.shape().variant != 0) {
      moe_.expert_groups = trial.shape().variant / 10;
      moe_.kept_groups = trial.shape().variant % 10;
      moe_.normalize_weights = false;
    }
    // Some experts tie exactly with a neighbour.
    for (uint32_t expert = 7; expert < logits_.width; expert += 8) {
      bias_[expert] = bias_[expert - 1];
      for (uint32_t row = 0; row < rows_; ++row) logits_[row][expert] = logits_[row][expert - 1];
    }
    trial.plant(logits_);
  }

  void run() {
    const Tensor logits = trial_.input(logits_, Layout::kOpenRows);
    const Tensor experts = trial_.output(rows_, moe_.top_k, Layout::kInts);
    const Tensor weights = trial_.output(rows_, moe_.top_k);
    if (trial_.on_cuda()) {
      run_on_cuda(logits, experts, weights);
    } else {
      trial_.run([&] {
        cpu::Router router(moe_);
        for (uint32_t row = 0; row < rows_; ++row) {
          router.route(logits[row], {experts.as<uint32_t>() + row * moe_.top_k, moe_.top_k}, weights[row]);
        }
      });
    }

    const Table chosen = trial_.read(experts);
    trial_.judge(chosen, 64.0 * logits_.width, [&](uint32_t row) { return fault_in(row, chosen[row]); });
    // A sigmoid above the line and a sum of them below it, then a product and a quotient.
    trial_.check(weights, {.name = "weights", .precision = {.ops = 2 * kSigmoidRounds + moe_.top_k + 2}},
                 [&](uint32_t row, uint32_t rank) {
                   const auto score = [&](float expert) { return formula::sigmoid(logits_[row][expert]); };
                   double total = 1e-20;
                   for (const float expert : chosen[row]) total += score(expert);
                   return Expected{moe_.routed_scale * score(chosen[row][rank]) / (moe_.normalize_weights ? total : 1)};
                 });
  }

 private:
  // The formula's experts in its order, except that merits closer than fp32 can tell may change places.
  std::string fault_in(uint32_t row, std::span<const float> chosen) const {
    for (const float expert : chosen) {
      if (expert < 0 || expert >= logits_.width || std::ranges::count(chosen, expert) != 1) {
        return "the experts are not distinct and real";
      }
    }
    const formula::Values logits = formula::widen(logits_[row]);
    if (std::ranges::any_of(logits, [](double logit) { return std::isnan(logit); })) {
      return std::isnan(logits[chosen.front()]) ? "" : "the NaN is not the first choice";
    }

    const double doubt = 2 * gamma(kSigmoidRounds + 2);  // for two merits, each under 2
    const auto merit = [&](size_t expert) { return formula::sigmoid(logits[expert]) + bias_[expert]; };
    const auto agrees = [&](uint32_t wanted, float got) { return std::fabs(merit(wanted) - merit(got)) <= doubt; };
    const uint32_t group_size = logits_.width / moe_.expert_groups;
    for (auto at = chosen.begin(); at != chosen.end(); ++at) {
      const auto expert = static_cast<uint32_t>(*at);
      const bool ties = expert % group_size != 0 && merit(expert - 1) == merit(expert);
      if (ties && std::find(chosen.begin(), at, *at - 1) == at) return "a tie went to the higher index";
    }
    // Groups may be as close, so after the formula as it stands each in turn is given the benefit of the doubt.
    for (uint32_t favoured = 0; favoured <= moe_.expert_groups; ++favoured) {
      formula::Values bias = formula::widen(bias_);
      for (uint32_t i = 0; favoured != 0 && i < group_size; ++i) bias[(favoured - 1) * group_size + i] += 2 * doubt;
      if (std::ranges::equal(formula::route(moe_, logits, bias).experts, chosen, agrees)) return "";
    }
    return "the experts are not the formula's";
  }

#ifdef TF_WITH_CUDA
  void run_on_cuda(const Tensor& logits, const Tensor& experts, const Tensor& weights) {
    const cuda::Pass pass = pass_of(trial_, trial_.in_prompt() ? cuda::Role::kPrompt : cuda::Role::kDecode);
    // The order of an expert's slots is left to chance, so these are not among the outputs that must repeat.
    const auto unordered = [&](uint32_t rows, uint32_t width) {
      return Tensor{trial_.scratch(sizeof(uint32_t) * rows * width, 0xFF), rows, width, Layout::kInts};
    };
    cuda::Route op{as_rows(logits),
                   trial_.input(bias_),
                   moe_.expert_groups,
                   moe_.kept_groups,
                   moe_.normalize_weights,
                   moe_.routed_scale,
                   experts.as<int32_t>(),
                   weights.as<float>(),
                   nullptr,
                   {nullptr, nullptr, logits_.width, moe_.top_k}};
    const Tensor slots = unordered(rows_, moe_.top_k);
    const Tensor row_of_slot = unordered(rows_, moe_.top_k);
    const Tensor tasks = unordered(op.groups.most_tasks(rows_, pass.role), sizeof(cuda::ExpertTask) / sizeof(uint32_t));
    const Tensor counters = trial_.state(Table(1, 3), Layout::kInts);
    op.slots = slots.as<uint32_t>();
    op.groups.row_of_slot = row_of_slot.as<uint32_t>();
    op.groups.tasks = tasks.as<cuda::ExpertTask>();
    op.distinct_experts = counters.as<uint64_t>();
    op.blocks_done = counters.as<uint32_t>() + 2;
    run_op(trial_, pass, op);

    const std::vector<float> chosen = trial_.read(experts).values;
    check_groups(chosen, trial_.read(slots).values, trial_.read(row_of_slot).values, trial_.read(tasks), pass.role);
    const size_t distinct = pass.role == cuda::Role::kDecode ? std::set(chosen.begin(), chosen.end()).size() : 0;
    if (trial_.read(counters).values != std::vector<float>{static_cast<float>(distinct), 0, 0}) {
      throw Failure("the count of distinct experts is wrong, or blocks_done is not zero again");
    }
  }

  // Every choice has a slot of its own, which names its row and lies in exactly one task of its expert.
  void check_groups(const std::vector<float>& chosen, const std::vector<float>& slots,
                    const std::vector<float>& row_of_slot, const Table& tasks, cuda::Role role) const {
    constexpr float kNone = -1;
    std::vector<float> expert_of_slot(slots.size(), kNone);
    for (uint32_t i = 0; i < slots.size(); ++i) {
      const uint32_t row = i / moe_.top_k;
      if (slots[i] < 0 || slots[i] >= slots.size() || std::exchange(expert_of_slot[slots[i]], chosen[i]) != kNone ||
          row_of_slot[slots[i]] != row) {
        throw Failure("choice " + std::to_string(i) + " has no slot of its own that names its row");
      }
    }
    for (uint32_t i = 0; i < tasks.rows; ++i) {
      const float first = tasks[i][1];
      const float count = tasks[i][2];
      bool sound = first >= 0 && count >= 0 && count <= cuda::task_rows(role) && first + count <= slots.size();
      for (uint32_t j = 0; sound && j < count; ++j)
        sound = std::exchange(expert_of_slot[first + j], kNone) == tasks[i][0];
      if (!sound) throw Failure("task " + std::to_string(i) + " is not a run of its expert's slots");
    }
    if (std::ranges::max(expert_of_slot) != kNone) throw Failure("a slot is in no task");
  }
#else
  static void run_on_cuda(const Tensor& /*logits*/, const Tensor& /*experts*/, const Tensor& /*weights*/) {}
#endif

  Trial& trial_;
  const uint32_t rows_;
  Table logits_;
  std::vector<float> bias_;
  Moe moe_;
};

}  // namespace

void add_route_cases(Cases& cases) {
  cases.add({.name = "route",
             .body = [](Trial& trial) { Routing(trial).run(); },
             .kernels = {"route_rows", "route_one_row"},
             .served = {{128, 240, 9},
                        {1, 496, 9},
                        {2048, 432, 9},
                        {1, 512, 22},
                        {128, 512, 22},
                        {2048, 512, 22},
                        {40, 256, 8, 84},
                        {40, 35, 7, 52},
                        {40, 32, 32},
                        {1, 32, 32},
                        {1, 9, 9}},
             .small = {{19, 70, 9}, {130, 35, 7, 52}, {1, 70, 9}},
             .tiles = {.rows = {16}, .n = {32, 1, 9}},
             .invariance = Invariance::kRound,
             .nan_rule = "a NaN is the first choice and makes its row's weights NaN; the choices stay distinct experts",
             .margin = {.reason = "its one sum, of at most 32 sigmoids, cannot be given integers; gate 3 bounds it"}});
}

}  // namespace tf::sdk::contract
