// Checks drafted = plain, resumed = fresh and concurrent = solo on a real plugin, by a hash of each row's logits, under
// seeded traffic whose lengths lie around the places where attention changes how it splits its keys.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <getopt.h>

#include <algorithm>
#include <array>
#include <exception>
#include <string>

#include "core/models/language/load.h"
#include "core/util/log.h"
#include "tests/tools/exactness/traffic.h"

namespace tf::testing {
namespace {

constexpr const char* kUsage =
    "usage: tf-exactness --plugin DIR --model DIR [--drafter DIR|own] [--target T] [--seed N] [--parallel N]\n"
    "                    [--longest TOKENS (256; 16384 reaches every split)] [--repeats N (2)]";

// The boundaries of one wave run together. 0 is none.
constexpr std::array<std::array<uint32_t, 4>, 4> kWaves = {
    {{64, 128, 192, 256}, {384, 512, 640, 1024}, {2048, 4096}, {8192, 16384}}};
constexpr uint32_t kLongPrompt = 2048;
constexpr uint32_t kRoomPastBoundary = 160;
constexpr uint32_t kCachedStates = 5;
constexpr uint64_t kWantedEvictions = 4;
constexpr int kMostExtraWaves = 20;

struct Arguments {
  std::vector<std::filesystem::path> plugins;
  core::ModelOptions model;
  uint64_t seed = 0;
  uint32_t longest = 256;
  uint32_t repeats = 2;
};

Arguments parse_arguments(int argc, char** argv) {
  constexpr option kOptions[] = {{"plugin", required_argument, nullptr, 'p'},
                                 {"model", required_argument, nullptr, 'm'},
                                 {"drafter", required_argument, nullptr, 'd'},
                                 {"target", required_argument, nullptr, 't'},
                                 {"seed", required_argument, nullptr, 's'},
                                 {"parallel", required_argument, nullptr, 'n'},
                                 {"longest", required_argument, nullptr, 'l'},
                                 {"repeats", required_argument, nullptr, 'r'},
                                 {}};
  Arguments arguments;
  core::DraftOptions& drafts = arguments.model.drafts;
  for (int flag = 0; (flag = getopt_long(argc, argv, "", kOptions, nullptr)) != -1;) {
    if (flag == '?') throw core::InputError(kUsage);
    if (flag == 'p') arguments.plugins.emplace_back(optarg);
    if (flag == 'm') arguments.model.path = optarg;
    if (flag == 'd') drafts.name = optarg;
    if (flag == 't') arguments.model.target = optarg;
    if (flag == 's') arguments.seed = std::stoull(optarg);
    if (flag == 'n') arguments.model.capacity.lanes = std::stoul(optarg);
    if (flag == 'l') arguments.longest = std::stoul(optarg);
    if (flag == 'r') arguments.repeats = std::stoul(optarg);
  }
  if (arguments.model.path.empty() || arguments.longest < kWaves[0][0]) throw core::InputError(kUsage);
  drafts.choice = drafts.name == "own" ? core::DrafterChoice::kOwn : core::DrafterChoice::kNamed;
  if (drafts.name.empty()) drafts.choice = core::DrafterChoice::kNone;
  arguments.model.capacity.context = arguments.longest + kRoomPastBoundary;
  return arguments;
}

class Check {
 public:
  Check(core::LanguageInstance& instance, const core::ModelPlan& plan, const Arguments& arguments)
      : instance_(instance), arguments_(arguments), dice_(arguments.seed), traffic_(instance, dice_) {
    const std::optional<tf_snapshot_info> info = instance.describe_snapshots();
    if (!info) throw core::InputError("the plugin has no snapshots");
    core::CacheSetup setup{core::Device::open(plan.target, {}),
                           core::place_cache({.wanted_bytes = {}, .least_state_bytes = instance.measure(1)}),
                           info->snap_lookahead};
    setup.placement.bytes = kCachedStates * (instance.measure(instance.config().context) + setup.placement.block_bytes);
    caches_.push_back(std::make_unique<core::PromptCache>(instance, setup));
    setup.placement.on_device = true;
    if (plan.target.is_cuda()) caches_.push_back(std::make_unique<core::PromptCache>(instance, setup));
    add_tokens(trunk_, instance.config().context);
  }

  void run() {
    // Short prompts with long replies are admitted together, and then outgrow a tight pool.
    const Case growing = make_case(40, 110);
    for (int wave = 0; wave < kMostExtraWaves && traffic_.coverage().lane_evictions < kWantedEvictions; ++wave) {
      traffic_.run({&growing, 1}, 6, true, next_cache());
    }

    std::vector<Case> first_wave;
    for (const auto& boundaries : kWaves) {
      if (boundaries[0] > arguments_.longest) break;
      const std::vector<Case> cases = make_wave(boundaries);
      traffic_.run(cases, arguments_.repeats, false, next_cache());
      if (boundaries[0] < kLongPrompt) {
        run_turns(cases.front());
        traffic_.run(cases, arguments_.repeats, true, next_cache());
      }
      if (first_wave.empty()) first_wave = cases;
      core::log_info(
          "equal around {} tokens",
          fmt::join(boundaries.begin(),
                    std::ranges::find_if(boundaries, [&](uint32_t each) { return !is_wanted(each); }), ", "));
    }
    run_crowd();
    run_shared_prefix();
    for (int wave = 0; wave < kMostExtraWaves && !gap_in_coverage().empty(); ++wave) {
      first_wave.push_back(make_case(dice_.between(20, 60), 8));
      traffic_.run(first_wave, 1, wave % 2 == 0, next_cache());
    }
    for (const auto& [name, count] : counts()) fmt::print("{}: {}\n", name, count);
    fmt::print("keep counts from 1: {}\n", fmt::join(traffic_.keeps(), " "));
    if (const std::string gap = gap_in_coverage(); !gap.empty()) throw std::runtime_error("the run had no " + gap);
  }

 private:
  bool is_wanted(uint32_t boundary) const { return boundary > 0 && boundary <= arguments_.longest; }

  // States in host memory and in device memory take turns.
  core::PromptCache& next_cache() { return *caches_[turn_++ % caches_.size()]; }

  void add_tokens(std::vector<int32_t>& tokens, size_t length) {
    while (tokens.size() < length)
      tokens.push_back(static_cast<int32_t>(dice_.between(0, instance_.plan().vocab_size - 1)));
  }

  Case make_case(uint32_t prompt_tokens, uint32_t reply_tokens) {
    const uint32_t shared = prompt_tokens - dice_.between(0, std::min(prompt_tokens, 40U));
    std::vector<int32_t> prompt(trunk_.begin(), trunk_.begin() + shared);
    add_tokens(prompt, prompt_tokens);
    return traffic_.make_case(std::move(prompt), shared, reply_tokens);
  }

  // At each boundary, a reply that crosses it and a prompt that ends on it or beside it. A long prompt crosses the
  // boundaries below its own.
  std::vector<Case> make_wave(const std::array<uint32_t, 4>& boundaries) {
    std::vector<Case> cases;
    for (const uint32_t boundary : boundaries) {
      if (!is_wanted(boundary)) break;
      const uint32_t short_of = dice_.between(2, 20);
      cases.push_back(make_case(boundary - short_of, short_of + dice_.between(40, 80)));
      if (boundary >= kLongPrompt && 2 * boundary <= arguments_.longest) continue;
      const uint32_t beside = boundary + dice_.between(0, 4) - 1;
      cases.push_back(make_case(beside, dice_.between(4, 16)));
    }
    cases.push_back(make_case(dice_.between(1, 3), 36));
    return cases;
  }

  // Every lane at once, and a few more requests that join the crowd as it thins. Then half, which leaves rows for
  // drafts.
  void run_crowd() {
    std::vector<Case> cases;
    for (const uint32_t prompt_tokens : {1, 2, 1, 3, 2})
      cases.push_back(make_case(prompt_tokens, dice_.between(12, 20)));
    traffic_.run_together(cases, instance_.config().lanes + 8, false, next_cache());
    traffic_.run_together(cases, instance_.config().lanes / 2, true, next_cache());
  }

  // Three endings of one new prefix, each with two choices.
  void run_shared_prefix() {
    std::vector<int32_t> prefix;
    add_tokens(prefix, std::min(300U, instance_.config().context - 60));
    std::vector<Case> cases;
    while (cases.size() < 3) {
      std::vector<int32_t> prompt = prefix;
      add_tokens(prompt, prefix.size() + dice_.between(20, 40));
      cases.push_back(traffic_.make_case(std::move(prompt), 0, 8));
    }
    traffic_.run_together(cases, 6, true, next_cache());
  }

  void run_turns(const Case& first) {
    std::vector<int32_t> prompt = first.prompt;
    prompt.insert(prompt.end(), first.reply.begin(), first.reply.end());
    add_tokens(prompt, prompt.size() + dice_.between(1, 20));
    traffic_.run_turns(first, traffic_.make_case(std::move(prompt), 0, 8), next_cache());
  }

  std::vector<std::pair<std::string, uint64_t>> counts() const {
    const Coverage& seen = traffic_.coverage();
    uint64_t cache_evictions = 0;
    for (const auto& cache : caches_) {
      core::CacheStatus status;
      cache->report(status);
      cache_evictions += status.evictions;
    }
    std::vector<std::pair<std::string, uint64_t>> counts = {{"requests", seen.requests},
                                                            {"rounds", instance_.round_totals().calls},
                                                            {"prompt rows", seen.prompt_rows},
                                                            {"equal rows", seen.rows},
                                                            {"lanes at once", seen.most_lanes},
                                                            {"equal logprobs", seen.logprobs},
                                                            {"equal logprobs of prompts", seen.prompt_logprobs},
                                                            {"shared prefixes", seen.shared_prefixes},
                                                            {"cancels", seen.cancels},
                                                            {"cache hits", seen.cache_hits},
                                                            {"hits on a reply read again", seen.reread_hits},
                                                            {"cache evictions", cache_evictions},
                                                            {"accepted drafts", seen.accepted},
                                                            {"rejected drafts", seen.drafted - seen.accepted}};
    if (instance_.plan().page_tokens > 0) counts.emplace_back("lane evictions", seen.lane_evictions);
    if (instance_.has_passes()) counts.emplace_back("mixed passes", instance_.mixed_passes());
    if (instance_.max_depth() > 0) counts.emplace_back("proposals by the plugin", instance_.proposal_totals().calls);
    return counts;
  }

  // Empty if there is none.
  std::string gap_in_coverage() const {
    for (const auto& [name, count] : counts()) {
      if (count == 0) return name;
    }
    const std::vector<uint32_t>& keeps = traffic_.keeps();
    const auto missing = std::ranges::find(keeps, 0U);
    return missing == keeps.end() ? "" : fmt::format("keep of {} rows", missing - keeps.begin() + 1);
  }

  core::LanguageInstance& instance_;
  const Arguments& arguments_;
  Dice dice_;
  Traffic traffic_;
  std::vector<std::unique_ptr<core::PromptCache>> caches_;
  size_t turn_ = 0;
  std::vector<int32_t> trunk_;  // what the prompts start with
};

}  // namespace
}  // namespace tf::testing

int main(int argc, char** argv) {
  namespace core = tf::core;
  try {
    const tf::testing::Arguments arguments = tf::testing::parse_arguments(argc, argv);
    core::ModelPlan plan = core::plan_model(core::PluginRegistry(arguments.plugins), arguments.model);
    const std::unique_ptr<core::LanguageInstance> instance = core::load_instance(plan, arguments.model);
    const double started_at = core::steady_seconds();
    tf::testing::Check(*instance, plan, arguments).run();
    fmt::print("passed in {:.1f} s\n", core::steady_seconds() - started_at);
    return 0;
  } catch (const std::exception& error) {
    core::log_line(core::LogLevel::kError, error.what());
    return 1;
  }
}
