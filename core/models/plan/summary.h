// A loaded model's plan as plain data, for the process that holds neither its plugin nor its checkpoint.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "core/models/plan/latent_plan.h"
#include "core/models/plan/model_plan.h"

namespace tf::core {

struct DrafterSummary {
  std::string kind;
  std::string name;
  uint32_t max_depth = 0;
};

struct TowerSummary {
  std::string name;
  std::string plugin;
  Target target;
  std::string weights_id;
  PlanReport report;
  tf_vision_plan needs{};
  uint64_t device_bytes = 0;
  std::string id;  // covers all that a result's bits depend on but its media
};

struct LanguageSummary {
  std::string name;
  std::string plugin;
  Target target;
  std::string weights_id;  // without the drafter's, on which no reply depends
  std::string family;
  PlanReport report;
  tf_generate_plan needs{};
  MemoryFit fit;
  uint64_t device_bytes = 0;  // the tower's included
  std::optional<DrafterSummary> drafter;
  std::optional<TowerSummary> tower;
  std::string no_vision_reason;
};

struct LatentSummary {
  std::string name;
  std::string plugin;
  Target target;
  std::string weights_id;
  std::string family;
  std::string precision;
  tf_latent_config config{};
  tf_latent_plan needs{};
  uint64_t device_bytes = 0;
};

using ModelSummary = std::variant<LanguageSummary, TowerSummary, LatentSummary>;

std::string tower_id(const TowerPlan& plan);

std::optional<DrafterSummary> summarize(const std::optional<DrafterPlan>& plan);
TowerSummary summarize(const TowerPlan& plan);
// Without the tower, whose plan is its own once it is loaded.
LanguageSummary summarize(const ModelPlan& plan);
LatentSummary summarize(const LatentPlan& plan);

}  // namespace tf::core
