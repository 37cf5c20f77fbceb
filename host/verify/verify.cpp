#include "host/verify/verify.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "core/models/language/load.h"
#include "core/text/tokenizer.h"
#include "host/verify/agreement.h"
#include "host/verify/passage.h"
#include "host/verify/sections.h"

namespace tf::host {
namespace verification {
namespace {

constexpr uint32_t kLeastContext = 512;
constexpr uint32_t kUsualContext = 4096;  // small enough to leave memory for several lanes
constexpr size_t kMostPassageTokens = 1024;

// Through the scheduler, as users are served. Returns the passage's tokens, or none if the model did not load.
std::vector<int32_t> check_serving(Report& report, const core::PluginRegistry& registry,
                                   const core::ModelOptions& options) {
  std::optional<core::LanguageEngine> engine;
  std::vector<int32_t> passage;
  report.section("Loading", [&] {
    describe_loaded(report, engine.emplace(registry, options).plan());
    passage = engine->model().tokenizer().encode(kPassage, core::Framing::kPostProcessor);
    passage.resize(std::min({passage.size(), kMostPassageTokens, size_t{engine->model().context()} - 1}));
  });
  if (passage.empty()) return passage;
  report.section("Known answers", [&] { check_answers(report, *engine); });
  report.section("Promises, by the bits of every logit", [&] { check_promises(report, *engine, passage); });
  report.section("Speed", [&] { measure_speed(report, *engine, passage); });
  return passage;
}

// The plugin alone: one lane, no drafter and no scheduler.
struct BareModel {
  BareModel(const core::PluginRegistry& registry, core::ModelOptions options) {
    options.capacity.lanes = 1;
    options.drafts.enabled = false;
    options.cache = {};
    options.cache.memory_bytes = 0;
    plan = core::plan_model(registry, options);
    instance = core::load_instance(plan, options);
  }

  core::ModelPlan plan;
  std::unique_ptr<core::LanguageInstance> instance;
};

void check_arithmetic(Report& report, const core::PluginRegistry& registry, core::ModelOptions options,
                      std::span<const int32_t> passage) {
  std::optional<BareModel> model;
  report.section("Perplexity",
                 [&] { measure_perplexity(report, *model.emplace(registry, options).instance, passage); });
  if (!model) return;
  report.section("CUDA against the CPU", [&] {
    const core::Target target = model->plan.target;
    if (!target.is_cuda()) return report.untested("blocks", fmt::format("no GPU is in use ({})", target.reason));
    const Trace on_cuda = record_trace(*model->instance, passage);
    options.target = "cpu";
    options.engine = model->plan.plugin->info().name;
    try {
      model.emplace(registry, options);
    } catch (const core::InputError& error) {
      return report.untested("blocks", error.what());
    }
    compare_traces(report, on_cuda, record_trace(*model->instance, passage));
  });
}

}  // namespace
}  // namespace verification

bool verify(const core::PluginRegistry& registry, core::ModelOptions options, std::FILE* out) {
  using verification::kLeastContext;
  const core::ModelPlan plan = core::plan_model(registry, options);
  const uint32_t context = options.capacity.context.value_or(std::min(verification::kUsualContext, plan.fit.context));
  if (context < kLeastContext) {
    throw core::InputError(fmt::format("verify needs a context of at least {} tokens, not {}", kLeastContext, context));
  }
  options.capacity.context = context;

  verification::Report report(out);
  report.section("tf-host verify", [&] { describe_setup(report, plan); });
  // Each of these unloads the model before the next, since a card may hold only one copy.
  const std::vector<int32_t> passage = verification::check_serving(report, registry, options);
  if (!passage.empty()) verification::check_arithmetic(report, registry, options, passage);
  return report.conclude();
}

}  // namespace tf::host
