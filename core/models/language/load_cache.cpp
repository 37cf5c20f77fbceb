#include "core/models/language/load_cache.h"

#include <algorithm>

#include "core/device/budget.h"
#include "core/serving/cache/snapshot_points.h"
#include "core/util/bytes.h"
#include "core/util/log.h"
#include "core/util/sha256.h"

namespace tf::core {
namespace {

constexpr uint64_t kDefaultDiskBytes = 32 * kGiB;

// Everything that a state's bytes depend on but its tokens.
std::string identity(const ModelPlan& plan, const tf_snapshot_info& info) {
  const PluginInfo& plugin = plan.plugin->info();
  return sha256_hex(fmt::format("{}\n{}\n{}\n{} {}\n{}\n{}\n{}", plan.weights_id(), plugin.name,
                                info.numerics_pinned != 0 ? "" : plugin.build_id, plan.target.name,
                                plan.target.compute_capability, info.format_id, info.numerics_id, info.snap_lookahead));
}

std::optional<DiskSetup> disk_setup(const ModelPlan& plan, const tf_snapshot_info& info, const CacheOptions& wish) {
  if (wish.folder.empty()) return std::nullopt;
  return DiskSetup{wish.folder, wish.disk_bytes.value_or(kDefaultDiskBytes), identity(plan, info)};
}

CacheNeeds find_needs(LanguageInstance& instance, const ModelPlan& plan, const ModelOptions& options,
                      const Device& device) {
  CacheNeeds needs{.wanted_bytes = options.cache.memory_bytes,
                   .has_disk = !options.cache.folder.empty(),
                   .context_was_given = options.capacity.context.has_value(),
                   .least_state_bytes = instance.measure(std::min(kLeastPosition, plan.fit.context - 1)),
                   .full_state_bytes = instance.measure(plan.fit.context - 1)};
  const uint64_t left = device.available_bytes() - std::min(device.available_bytes(), plan.fit.spare_bytes);
  const bool has_own_memory = plan.target.has_own_memory();
  needs.card_bytes = has_own_memory ? left : 0;
  needs.host_bytes = has_own_memory ? host_budget(available_host_bytes()) : left;
  return needs;
}

}  // namespace

std::unique_ptr<PromptCache> load_cache(LanguageInstance& instance, const ModelPlan& plan,
                                        const ModelOptions& options) {
  const CacheOptions& wish = options.cache;
  if (wish.memory_bytes == 0U) return nullptr;
  const auto turn_off = [&](const std::string& reason) {
    log_line(wish.memory_bytes || !wish.folder.empty() ? LogLevel::kWarning : LogLevel::kInfo,
             "the prompt cache is off: " + reason);
    return nullptr;
  };
  const std::optional<tf_snapshot_info> info = instance.describe_snapshots();
  if (!info) return turn_off(fmt::format("plugin {} has no snapshots", plan.plugin->info().name));

  CacheSetup setup{
      .device = Device::open(plan.target, options.memory_bytes), .placement = {}, .lookahead = info->snap_lookahead};
  const CacheNeeds needs = find_needs(instance, plan, options, *setup.device);
  const CachePlacement& placement = setup.placement = place_cache(needs);
  if (placement.bytes / placement.block_bytes * placement.block_bytes < needs.least_state_bytes) {
    return turn_off(fmt::format("it may take {}, and a state needs {} or more", format_bytes(placement.bytes),
                                format_bytes(std::max(needs.least_state_bytes, placement.block_bytes))));
  }
  if (placement.bytes < wish.memory_bytes.value_or(0)) {
    log_warning("reduced --prompt-cache-gib to the {} that are free", format_bytes(placement.bytes));
  }
  log_info("prompt cache of up to {} in {} memory; a state takes from {} to {}", format_bytes(placement.bytes),
           placement.on_device ? "device" : "host", format_bytes(needs.least_state_bytes),
           format_bytes(needs.full_state_bytes));
  setup.disk = disk_setup(plan, *info, wish);
  auto cache = std::make_unique<PromptCache>(instance, setup);
  while (cache->wants_memory(PromptCache::kSavesAhead)) cache->add_memory();
  return cache;
}

std::string state_identity(LanguageInstance& instance, const ModelPlan& plan) {
  const std::optional<tf_snapshot_info> info = instance.describe_snapshots();
  return info ? identity(plan, *info) : "";
}

void renew_cache(std::unique_ptr<PromptCache>& cache, LanguageInstance& instance, const ModelPlan& plan,
                 const ModelOptions& options) {
  try {
    const std::optional<tf_snapshot_info> info = instance.describe_snapshots();
    if (cache && info) return cache->start_over(info->snap_lookahead, disk_setup(plan, *info, options.cache));
    cache = load_cache(instance, plan, options);
  } catch (const std::exception& error) {
    log_warning("the prompt cache is off: {}", error.what());
    cache.reset();
  }
}

}  // namespace tf::core
