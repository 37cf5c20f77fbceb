#include "core/device/fit.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/util/bytes.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

// The default where memory is the host's, and the fewest that pass without a warning.
constexpr uint32_t kUsualLanes = 16;
// By here a round's time grows nearly as its rows do, so further lanes have less claim on memory.
constexpr uint32_t kManyLanes = 128;
// Lanes beyond the usual are seldom all long, so by default each adds no more than this to the pool.
constexpr uint64_t kTokensPerFurtherLane = 32768;
constexpr uint32_t kLeastUsefulContext = 256;
// Few requests are longer, so past this a second request that has to wait is the greater loss.
constexpr uint32_t kLongContext = 131072;

// The largest value in [lowest, highest] that `fits`, which `lowest` does.
template <typename Predicate>
uint32_t largest(uint32_t lowest, uint32_t highest, Predicate fits) {
  while (lowest < highest) {
    const uint32_t middle = highest - (highest - lowest) / 2;
    if (fits(middle)) {
      lowest = middle;
    } else {
      highest = middle - 1;
    }
  }
  return lowest;
}

uint64_t whole_pages(uint64_t tokens, uint32_t page_tokens) {
  return (tokens + page_tokens - 1) / page_tokens * page_tokens;
}

// The least memory that these lanes and this context can run in.
MemoryFit tightest(const tf_generate_plan& needs, uint32_t lanes, uint32_t context) {
  MemoryFit fit;
  fit.lanes = lanes;
  fit.context = context;
  fit.pool_tokens = needs.page_tokens == 0 ? uint64_t{lanes} * context : whole_pages(context, needs.page_tokens);
  fit.pass_rows = needs.max_piece_rows;
  fit.weight_bytes = needs.weight_bytes;
  fit.workspace_bytes = needs.workspace_bytes;
  fit.spare_bytes = needs.workspace_bytes;
  fit.state_bytes = lanes * needs.lane_bytes;
  fit.pool_bytes = fit.pool_tokens * needs.token_bytes;
  return fit;
}

uint64_t total(const MemoryFit& fit) { return fit.used_bytes() + fit.spare_bytes; }

void check_limits(const tf_generate_plan& needs, const CapacityOptions& wish, uint32_t max_lanes) {
  if (wish.lanes && (*wish.lanes == 0 || *wish.lanes > max_lanes)) {
    throw InputError(
        fmt::format("--parallel {} is out of range: this model runs 1 to {} lanes", *wish.lanes, max_lanes));
  }
  if (wish.context && (*wish.context < 2 || *wish.context > needs.max_context)) {
    throw InputError(
        fmt::format("--context {} is out of range: this model takes 2 to {} tokens", *wish.context, needs.max_context));
  }
}

[[noreturn]] void refuse_wish(const MemoryFit& least, const CapacityOptions& wish, uint64_t budget_bytes) {
  std::string subject = "the model";
  if (wish.context) subject += fmt::format(" with --context {}", *wish.context);
  if (wish.lanes) subject += fmt::format(" {} --parallel {}", wish.context ? "and" : "with", *wish.lanes);
  throw InputError(fmt::format(
      "{} does not fit in memory: it needs {} and the budget is {} (weights {}, workspace and its spare {}, "
      "state of {} {} {}, KV of {} tokens {})",
      subject, format_bytes(total(least)), format_bytes(budget_bytes), format_bytes(least.weight_bytes),
      format_bytes(least.workspace_bytes + least.spare_bytes), least.lanes, least.lanes == 1 ? "lane" : "lanes",
      format_bytes(least.state_bytes), least.pool_tokens, format_bytes(least.pool_bytes)));
}

// The spare workspace grows with the real one.
void grow_passes(MemoryFit& fit, const tf_generate_plan& needs, uint64_t extra_bytes) {
  if ((needs.features & TF_GENERATE_PASSES) == 0 || needs.max_pass_rows <= needs.max_piece_rows) return;
  const uint64_t piece_bytes = needs.max_piece_rows * needs.pass_row_bytes;
  const uint32_t extra_pieces = largest(0, needs.max_pass_rows / needs.max_piece_rows - 1,
                                        [&](uint32_t count) { return 2 * piece_bytes * count <= extra_bytes; });
  fit.pass_rows += extra_pieces * needs.max_piece_rows;
  fit.spare_bytes = fit.workspace_bytes += extra_pieces * piece_bytes;
}

// Unless it `takes_all`, the pool leaves half of what is free.
void grow_pool(MemoryFit& fit, const tf_generate_plan& needs, uint64_t free_bytes, bool takes_all) {
  if (needs.page_tokens == 0) return;
  const uint64_t extra_bytes = takes_all ? free_bytes : free_bytes / 2;
  const uint32_t full_lanes = takes_all ? fit.lanes : std::min(fit.lanes, kUsualLanes);
  uint64_t extra_tokens =
      (full_lanes - 1) * fit.pool_tokens +
      (fit.lanes - full_lanes) * std::min(fit.pool_tokens, whole_pages(kTokensPerFurtherLane, needs.page_tokens));
  if (needs.token_bytes != 0) {
    extra_tokens = std::min(extra_tokens, extra_bytes / needs.token_bytes / needs.page_tokens * needs.page_tokens);
  }
  fit.pool_tokens += extra_tokens;
  fit.pool_bytes = fit.pool_tokens * needs.token_bytes;
}

std::string describe_reduction(const MemoryFit& fit, uint32_t wanted_lanes, uint32_t wanted_context) {
  std::string changes;
  if (fit.lanes < wanted_lanes) changes = fmt::format("--parallel from {} to {}", wanted_lanes, fit.lanes);
  if (fit.context < wanted_context) {
    changes += fmt::format("{}--context from {} to {}", changes.empty() ? "" : " and ", wanted_context, fit.context);
  }
  return changes.empty() ? "" : fmt::format("reduced {} to fit in {}", changes, format_bytes(fit.budget_bytes));
}

}  // namespace

MemoryFit fit_memory(const tf_generate_plan& needs, const CapacityOptions& wish, const Target& target,
                     uint64_t budget_bytes) {
  const uint32_t max_lanes = std::min(needs.max_lanes, needs.max_round_rows);
  check_limits(needs, wish, max_lanes);
  const uint32_t usual_lanes = wish.lanes.value_or(std::min(max_lanes, kUsualLanes));
  const uint32_t most_lanes = !wish.lanes && target.has_own_memory() ? max_lanes : usual_lanes;
  const uint32_t wanted_context = wish.context.value_or(needs.max_context);
  const auto bytes = [&](uint32_t lanes, uint32_t context) { return total(tightest(needs, lanes, context)); };

  const MemoryFit least =
      tightest(needs, wish.lanes.value_or(1), wish.context.value_or(std::min(kLeastUsefulContext, needs.max_context)));
  if (total(least) > budget_bytes) refuse_wish(least, wish, budget_bytes);

  // A mixture of experts reads all its weights in every pass, so larger passes come before further lanes. They get up
  // to an eighth of what the context leaves, or of its room if it must be cut anyway.
  const uint64_t uncut = bytes(least.lanes, wanted_context);
  MemoryFit widened = least;
  grow_passes(widened, needs, (budget_bytes - (uncut > budget_bytes ? total(least) : uncut)) / 8);
  const uint64_t for_passes = total(widened) - total(least);
  const auto longest_with = [&](uint32_t lanes) {
    return largest(least.context, wanted_context,
                   [&](uint32_t tokens) { return bytes(lanes, tokens) + for_passes <= budget_bytes; });
  };
  // To the usual lanes it gives a hundredth, which is plenty if they have no recurrent state, or if that is more, half
  // of what it has past kLongContext.
  uint32_t cut_lanes = least.lanes;
  if (const uint32_t longest = longest_with(least.lanes); longest < wanted_context) {
    const uint32_t given = std::max(longest / 100, (std::max(longest, kLongContext) - kLongContext) / 2);
    const uint32_t kept = std::max(least.context, longest - given);
    cut_lanes = largest(least.lanes, usual_lanes,
                        [&](uint32_t lanes) { return bytes(lanes, kept) + for_passes <= budget_bytes; });
  }
  const uint32_t context = longest_with(cut_lanes);
  // What nobody asked for leaves room for others. Further lanes take up to three quarters of what those passes
  // leave, or half of all if they are many. Passes may then grow to a quarter of what the lanes leave, and the pool
  // beyond one context takes up to half of the rest.
  const uint64_t left = budget_bytes - bytes(least.lanes, context);
  const auto lanes_fit = [&](uint32_t count) {
    return bytes(count, context) <=
           budget_bytes - (count > kManyLanes ? left / 2 : for_passes + (left - for_passes) / 4);
  };
  const uint32_t lanes = context < wanted_context ? cut_lanes : largest(least.lanes, most_lanes, lanes_fit);

  MemoryFit fit = tightest(needs, lanes, context);
  grow_passes(fit, needs, std::max(for_passes, (budget_bytes - total(fit)) / 4));
  grow_pool(fit, needs, budget_bytes - total(fit), wish.lanes && wish.context);
  fit.budget_bytes = budget_bytes;
  fit.reduction = describe_reduction(fit, usual_lanes, wanted_context);
  return fit;
}

}  // namespace tf::core
