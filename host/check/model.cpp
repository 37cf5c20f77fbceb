#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "abi/latent.h"
#include "core/checkpoint/checkpoint.h"
#include "core/models/language/load.h"
#include "core/models/plan/report_collector.h"
#include "core/util/abi_error.h"
#include "host/check/conformance.h"
#include "host/check/promises.h"
#include "host/check/streams.h"

namespace tf::check {
namespace {

using core::InputError;

// Asks for a plan as a host would whose tf_generate_plan has `size` bytes.
void check_plan_of_size(const core::ModelPlan& model, uint32_t size) {
  constexpr unsigned char kGuard = 0xA5;
  alignas(tf_generate_plan) std::array<unsigned char, 2 * sizeof(tf_generate_plan)> bytes{};
  std::fill(bytes.begin() + size, bytes.end(), kGuard);
  std::memcpy(bytes.data(), &size, sizeof(size));

  const tf_target target = model.target.abi();
  core::ReportCollector collector(*model.checkpoint);
  core::AbiError error;
  const auto* table = static_cast<const tf_generate*>(model.plugin->capability(TF_GENERATE));
  if (table->plan(&model.checkpoint->abi(), &target, &collector.abi(),
                  reinterpret_cast<tf_generate_plan*>(bytes.data()), error.get()) != TF_OK) {
    throw InputError(fmt::format("it refuses a tf_generate_plan of size {}: {}", size, error.text()));
  }
  if (std::count(bytes.begin() + size, bytes.end(), kGuard) != std::ssize(bytes) - size) {
    throw InputError(fmt::format("it writes past the end of a tf_generate_plan of size {}", size));
  }
  if (std::memcmp(bytes.data(), &size, sizeof(size)) != 0) throw InputError("it changes the size of the host's struct");
}

std::string check_struct_sizes(const core::ModelPlan& model) {
  check_plan_of_size(model, TF_SIZE_THROUGH(tf_generate_plan, token_bytes));
  check_plan_of_size(model, TF_GENERATE_PLAN_SIZE + 16);
  return "an older host's shorter plan and a newer one's longer plan are filled, and no further";
}

std::string check_memory(uint64_t held, const core::MemoryFit& planned) {
  if (held == planned.used_bytes()) return "it holds exactly what it planned";
  if (held + planned.weight_bytes == planned.used_bytes())
    return "it holds exactly what it planned, and maps its weights";
  std::string text = fmt::format("it holds {} bytes, and planned {}", held, planned.used_bytes());
  if (held > planned.used_bytes()) throw InputError(text);
  return text;
}

void check_promises(core::LanguageInstance& instance, const core::ModelPlan& model, const Channel& channel) {
  Promises promises(instance);
  if (!channel.check("plain steps", [&] { return promises.plain_steps_repeat(); })) return;
  channel.check("drafted = plain", [&] { return promises.drafted_equals_plain(); });
  channel.check("resumed = fresh", [&] { return promises.resumed_equals_fresh(); });
  channel.check("concurrent = solo", [&] { return promises.concurrent_equals_solo(); });
  channel.check("mixed passes", [&] { return promises.mixed_passes_equal_solo(); });
  channel.check("a window's logprobs", [&] { return promises.window_logprobs_hold(); });
  channel.check("a prompt's logprobs", [&] { return promises.prompt_logprobs_hold(); });
  channel.check("snapshot", [&] { return promises.snapshot_continues(); });
  channel.check("damaged snapshots", [&] { return promises.damaged_snapshots_are_refused(); });
  channel.check("snapshot in a reply", [&] { return promises.snapshot_after_windows_continues(); });
  channel.check("handover", [&] {
    if (!instance.layout_id()) throw NotApplicable("the plugin does not hand its lanes over");
    return promises.handover_continues([&] { return core::create_instance(model, instance.lease().lineage()); });
  });
}

void check_language_model(const core::PluginRegistry& registry, core::ModelOptions wishes, const Channel& channel) {
  core::ModelPlan model = core::plan_model(registry, wishes);
  channel.check("struct sizes", [&] { return check_struct_sizes(model); });

  wishes.capacity = {std::min(kStreamContext, model.fit.context), std::min(kStreamCount, model.needs.max_lanes)};
  std::unique_ptr<core::LanguageInstance> instance;
  const bool created = channel.check("create", [&] {
    instance = core::load_instance(model, wishes);
    return fmt::format("{} on {}{}", model.name, model.target.name, model.drafter ? ", with its drafter" : "");
  });
  if (!created) return;
  check_promises(*instance, model, channel);
  channel.check("memory", [&] { return check_memory(instance->lease().held_bytes(), model.fit); });
  channel.check("destroy", [&] {
    instance->open_lane(0);
    instance.reset();
    return std::string("with a lane open");
  });
}

}  // namespace

void check_with_model(const Options& options, const Channel& channel) {
  channel.begin("plan");
  const core::PluginRegistry registry({options.plugin});
  const core::Plugin& plugin = *registry.plugins().at(0);
  core::ModelOptions wishes;
  wishes.path = options.model;
  wishes.target = options.target;
  const core::Checkpoint checkpoint(wishes.path);
  std::string refusals;
  bool checked = false;
  const auto serves = [&](const char* id) {
    channel.begin("plan");
    if (plugin.capability(id) == nullptr) return false;
    const std::optional<std::string> refusal = plugin.refusal(checkpoint.abi(), id);
    if (refusal) refusals += fmt::format("\n  {}: {}", id, *refusal);
    checked = checked || !refusal;
    return !refusal;
  };
  if (serves(TF_GENERATE)) check_language_model(registry, wishes, channel);
  if (serves(TF_VISION)) check_tower(registry, wishes, channel);
  if (serves(TF_LATENT)) check_vae(registry, wishes, channel);
  if (checked) return;
  if (!refusals.empty()) throw InputError(fmt::format("the plugin does not serve {}:{}", options.model, refusals));
  channel.add({TF_VERDICT_NOT_APPLICABLE, kConformanceGate, "--model", "the plugin offers no kind of model"});
}

}  // namespace tf::check
