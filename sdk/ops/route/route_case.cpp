#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "sdk/contract/formula.h"
#include "sdk/contract/op.h"
#include "sdk/ops/route/route.h"

namespace tf::sdk::contract {
namespace {

using formula::Values;
using formula::View;

// A sigmoid is an exponential of 2 ulp, a sum and a quotient. A softmax has an exponential of a rounded difference
// under 8, both above the line and below it, where a chain of 16 and a butterfly sum them; then the quotient.
constexpr double score_rounds(Scoring scoring) { return scoring == Scoring::kSigmoid ? 6 : 2 * (4 + 8) + 16 + 5 + 1; }

Values scores_of(Scoring scoring, View logits) {
  Values scores(logits.size());
  const double peak = std::ranges::max(logits);
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - peak);
  for (size_t e = 0; e < scores.size(); ++e) {
    scores[e] = scoring == Scoring::kSigmoid ? formula::sigmoid(logits[e]) : std::exp(logits[e] - peak) / total;
  }
  return scores;
}

// The indices of the `count` largest, best first. The lower index wins a tie.
std::vector<uint32_t> best_of(View merit, size_t count) {
  std::vector<uint32_t> order(merit.size());
  std::iota(order.begin(), order.end(), 0U);
  std::ranges::stable_sort(order, [&](uint32_t a, uint32_t b) { return merit[a] > merit[b]; });
  order.resize(std::min(count, order.size()));
  return order;
}

// merit: score + bias. A group is as good as its two best experts, and only the best groups compete.
std::vector<uint32_t> choose(const Route& op, View merit) {
  const size_t group_size = merit.size() / op.expert_groups;
  Values group_merit(op.expert_groups);
  for (size_t group = 0; group < group_merit.size(); ++group) {
    const View members = merit.subspan(group * group_size, group_size);
    for (const uint32_t member : best_of(members, 2)) group_merit[group] += members[member];
  }
  Values competing(merit.size(), -HUGE_VAL);
  for (const uint32_t group : best_of(group_merit, op.kept_groups)) {
    for (size_t e = group * group_size; e < (group + 1) * group_size; ++e) competing[e] = merit[e];
  }
  return best_of(competing, op.top_k);
}

// n: the experts; k: top_k; variant: 10 * groups + the groups kept, which also turns normalising off.
class Routing {
 public:
  Routing(Trial& trial, Scoring scoring)
      : trial_(trial),
        rows_(trial.shape().rows),
        logits_(trial.rows("logits", trial.shape().n, -4, 4)),
        bias_(trial.random("bias", 1, logits_.width, 0, scoring == Scoring::kSigmoid ? 0.25F : 2.0F / logits_.width)
                  .values),
        op_{.scoring = scoring, .top_k = trial.shape().k, .scale = 5} {
    if (trial.shape().variant != 0) {
      op_.expert_groups = trial.shape().variant / 10;
      op_.kept_groups = trial.shape().variant % 10;
      op_.normalize = false;
    }
    // Some experts tie exactly with a neighbour.
    for (uint32_t expert = 7; expert < logits_.width; expert += 8) {
      bias_[expert] = bias_[expert - 1];
      for (uint32_t row = 0; row < rows_; ++row) logits_[row][expert] = logits_[row][expert - 1];
    }
    trial.plant(logits_);
  }

  void run() {
    const Pass pass = pass_of(trial_, trial_.in_prompt() ? Role::kPrefill : Role::kDecode);
    op_.groups = {.experts = logits_.width, .top_k = op_.top_k};
    const Tensor experts = trial_.output(rows_, op_.top_k, Layout::kInts);
    const Tensor weights = trial_.output(rows_, op_.top_k);
    const Tensor slots = trial_.output(rows_, op_.top_k, Layout::kInts);
    const Tensor row_of_slot = trial_.output(rows_, op_.top_k, Layout::kInts);
    // How they are cut follows the company of a row, so they are not among its outputs.
    const uint32_t most_tasks = op_.groups.most_tasks(rows_, pass.role);
    const Tensor tasks{trial_.scratch(most_tasks * sizeof(ExpertTask), 0xFF), most_tasks,
                       sizeof(ExpertTask) / sizeof(uint32_t), Layout::kInts};
    const Tensor counters = trial_.state(Table(1, 3), Layout::kInts);
    const bool counts = op_.top_k != logits_.width;  // the shapes that choose every expert try a null total
    op_.logits = as_rows(trial_.input(logits_, Layout::kOpenRows));
    op_.bias = trial_.input(bias_);
    op_.distinct_experts = counts ? counters.as<uint64_t>() : nullptr;
    op_.chosen = experts.as<int32_t>();
    op_.weights = weights.as<float>();
    op_.slots = slots.as<uint32_t>();
    op_.groups.tasks = tasks.as<ExpertTask>();
    op_.groups.row_of_slot = row_of_slot.as<uint32_t>();
    op_.choosers =
        static_cast<RowSet*>(trial_.scratch(sizeof(RowSet) * divide_up(rows_, kSetRows) * kMaxExperts, 0xFF));
    op_.blocks_done = counters.as<uint32_t>() + 2;
    run_op(trial_, pass, op_);

    const Table chosen = trial_.read(experts);
    check_groups(chosen.values, trial_.read(slots).values, trial_.read(row_of_slot).values, trial_.read(tasks),
                 pass.role);
    const size_t distinct = std::set(chosen.values.begin(), chosen.values.end()).size();
    const auto counted = static_cast<float>(counts && pass.role == Role::kDecode ? distinct : 0);
    if (trial_.read(counters).values != std::vector<float>{counted, 0, 0}) {
      throw Failure("the count of distinct experts is wrong, or blocks_done is not zero again");
    }
    trial_.judge(chosen, 64.0 * logits_.width, [&](uint32_t row) { return fault_in(row, chosen[row]); });
    // A score above the line and a sum of them below it, then a product and a quotient.
    trial_.check(weights, {.name = "weights", .precision = {.ops = 2 * score_rounds(op_.scoring) + op_.top_k + 2}},
                 row_by_row([&](uint32_t row) {
                   const Values scores = scores_of(op_.scoring, formula::widen(logits_[row]));
                   double total = 1e-20;
                   for (const float expert : chosen[row]) total += scores[expert];
                   std::vector<Expected> expected;
                   for (const float expert : chosen[row])
                     expected.push_back({op_.scale * scores[expert] / (op_.normalize ? total : 1)});
                   return expected;
                 }));
  }

 private:
  // The formula's experts in its order, except that merits closer than fp32 can tell may change places.
  std::string fault_in(uint32_t row, std::span<const float> chosen) const {
    for (const float expert : chosen) {
      if (expert < 0 || expert >= logits_.width || std::ranges::count(chosen, expert) != 1) {
        return "the experts are not distinct and real";
      }
    }
    Values merit = scores_of(op_.scoring, formula::widen(logits_[row]));
    for (size_t e = 0; e < merit.size(); ++e) merit[e] += bias_[e];
    if (std::ranges::any_of(merit, [](double value) { return std::isnan(value); })) {
      return std::isnan(merit[chosen.front()]) ? "" : "the NaN is not the first choice";
    }

    // For two merits, neither of whose scores is over 1 or over the largest merit.
    const double doubt = 2 * gamma(score_rounds(op_.scoring) + 2) * std::min(std::ranges::max(merit), 1.0);
    const auto agrees = [&](uint32_t wanted, float got) { return std::fabs(merit[wanted] - merit[got]) <= doubt; };
    const uint32_t group_size = logits_.width / op_.expert_groups;
    for (auto at = chosen.begin(); at != chosen.end(); ++at) {
      const auto expert = static_cast<uint32_t>(*at);
      const bool ties = expert % group_size != 0 && merit[expert - 1] == merit[expert];
      if (ties && std::find(chosen.begin(), at, *at - 1) == at) return "a tie went to the higher index";
    }
    // Groups may be as close, so after the formula as it stands each in turn is given the benefit of the doubt.
    for (uint32_t favoured = 0; favoured <= op_.expert_groups; ++favoured) {
      Values helped = merit;
      for (uint32_t i = 0; favoured != 0 && i < group_size; ++i) helped[(favoured - 1) * group_size + i] += 2 * doubt;
      if (std::ranges::equal(choose(op_, helped), chosen, agrees)) return "";
    }
    return "the experts are not the formula's";
  }

  // Every choice has a slot of its own, which names its row and lies in exactly one task of its expert.
  void check_groups(const std::vector<float>& chosen, const std::vector<float>& slots,
                    const std::vector<float>& row_of_slot, const Table& tasks, Role role) const {
    constexpr float kNone = -1;
    std::vector<float> expert_of_slot(slots.size(), kNone);
    for (uint32_t i = 0; i < slots.size(); ++i) {
      const uint32_t row = i / op_.top_k;
      if (slots[i] < 0 || slots[i] >= slots.size() || std::exchange(expert_of_slot[slots[i]], chosen[i]) != kNone ||
          row_of_slot[slots[i]] != row) {
        throw Failure("choice " + std::to_string(i) + " has no slot of its own that names its row");
      }
    }
    for (size_t slot = 1; slot < slots.size(); ++slot) {
      if (expert_of_slot[slot] == expert_of_slot[slot - 1] && row_of_slot[slot] <= row_of_slot[slot - 1]) {
        throw Failure("slot " + std::to_string(slot) + " is not in the order of its expert's rows");
      }
    }
    for (uint32_t i = 0; i < tasks.rows; ++i) {
      const float first = tasks[i][1];
      const float count = tasks[i][2];
      bool sound = first >= 0 && count >= 0 && first + count <= slots.size();
      if (trial_.on_cuda()) {
        const auto is_next = [&](uint32_t task) {
          return task < tasks.rows && tasks[task][2] > 0 && tasks[task][0] == tasks[i][0];
        };
        const bool is_second = i > 0 && tasks[i - 1][3] > 0;
        const float paired = is_second ? -count : count > 0 && is_next(i + 1) ? tasks[i + 1][2] : 0;
        sound = sound && count <= task_rows(role) && tasks[i][3] == paired;
      } else if (i > 0 && count > 0) {  // one task for each expert, in their order
        sound = sound && tasks[i - 1][2] > 0 && tasks[i - 1][0] < tasks[i][0];
      }
      for (uint32_t j = 0; sound && j < count; ++j)
        sound = std::exchange(expert_of_slot[first + j], kNone) == tasks[i][0];
      if (!sound) throw Failure("task " + std::to_string(i) + " is not a run of its expert's slots");
    }
    if (std::ranges::max(expert_of_slot) != kNone) throw Failure("a slot is in no task");
  }

  Trial& trial_;
  const uint32_t rows_;
  Table logits_;
  std::vector<float> bias_;
  Route op_;
};

void add_case(Cases& cases, const char* name, Scoring scoring) {
  cases.add({.name = name,
             .body = [scoring](Trial& trial) { Routing(trial, scoring).run(); },
             .kernels = {"route_rows<*>", "group_slots", "route_by_blocks<*>"},
             .served = {{128, 240, 9},
                        {1, 496, 9},
                        {2048, 432, 9},
                        {1, 512, 22},
                        {129, 512, 22},
                        {128, 512, 22},
                        {256, 512, 22},
                        {1000, 512, 22},
                        {kMaxPrefillRows, 96, kMaxTopK},
                        {40, 256, 8, 84},
                        {40, 35, 7, 52},
                        {40, 32, 32},
                        {1, 32, 32},
                        {1, 9, 9}},
             .small = {{19, 70, 9}, {260, 35, 7, 52}, {1, 70, 9}, {1, 9, 9}},
             .tiles = {.rows = {16}, .n = {32, 1, 9}},
             .invariance = Invariance::kRound,
             .nan_rule = "a NaN score is the first choice and makes its row's weights NaN; the choices stay distinct",
             .margin = {.reason = "its sums, of scores, cannot be given integers; gate 3 bounds them"},
             .ops = {Route::kName}});
}

}  // namespace

void add_route_cases(Cases& cases) {
  add_case(cases, "route", Scoring::kSigmoid);
  add_case(cases, "route.softmax", Scoring::kSoftmax);
}

}  // namespace tf::sdk::contract
