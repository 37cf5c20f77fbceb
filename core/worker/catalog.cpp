#include "core/worker/catalog.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/util/error.h"

namespace tf::core {
namespace {

// Past both, a fault is more likely a request's or the machine's than the build's.
constexpr double kProofSeconds = 600;
constexpr uint64_t kProofRequests = 100;
// The last proven build, and the newest.
constexpr size_t kMostKept = 4;

}  // namespace

bool Catalog::Entry::is_proven(uint64_t served) const {
  return steady_seconds() - arrived_at > kProofSeconds && served - served_before >= kProofRequests;
}

void Catalog::start(const std::vector<KeptBuild>& builds) {
  const std::lock_guard lock(mutex_);
  for (const KeptBuild& build : builds) {
    std::erase(order_, build->info.name);
    order_.push_back(build->info.name);
    histories_[build->info.name] = {{build}};
  }
}

std::vector<KeptBuild> Catalog::builds() const {
  std::vector<KeptBuild> builds;
  for (const std::string& name : order()) {
    if (KeptBuild build = find(name)) builds.push_back(std::move(build));
  }
  return builds;
}

std::vector<std::string> Catalog::order() const {
  const std::lock_guard lock(mutex_);
  return order_;
}

KeptBuild Catalog::find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto history = histories_.find(name);
  return history == histories_.end() ? nullptr : history->second.back().build;
}

void Catalog::take(const Replacement& replacement, uint64_t served) {
  const std::lock_guard lock(mutex_);
  order_ = replacement.order;
  set_aside_.erase(replacement.name);
  std::vector<Entry>& history = histories_.try_emplace(replacement.name, 1).first->second;
  if (history.back().is_proven(served)) history.erase(history.begin(), history.end() - 1);
  if (history.size() == kMostKept) history.erase(history.begin() + 1);
  history.push_back({replacement.build, steady_seconds(), served});
}

std::vector<KeptBuild> Catalog::unproven(uint64_t served) const {
  const std::lock_guard lock(mutex_);
  std::multimap<double, KeptBuild, std::greater<>> by_age;
  for (const auto& [name, history] : histories_) {
    const Entry& last = history.back();
    if (history.size() > 1 && last.build && !last.is_proven(served)) by_age.emplace(last.arrived_at, last.build);
  }
  std::vector<KeptBuild> builds;
  builds.reserve(by_age.size());
  for (const auto& [arrived_at, build] : by_age) builds.push_back(build);
  return builds;
}

Catalog::Former Catalog::former(const std::optional<std::string>& name) const {
  const std::lock_guard lock(mutex_);
  if (name && !histories_.contains(*name)) throw InputError(fmt::format("there is no plugin named \"{}\"", *name));
  Former former;
  double newest = 0;
  for (const auto& [each, history] : histories_) {
    if (history.size() == 1 || name.value_or(each) != each || history.back().arrived_at < newest) continue;
    former = {each, history[history.size() - 2].build};
    newest = history.back().arrived_at;
  }
  if (!former.name.empty()) return former;
  throw InputError(name ? fmt::format("plugin {} has no earlier build to go back to", *name)
                        : "no plugin has an earlier build to go back to");
}

void Catalog::roll_back(const Former& former) {
  const std::lock_guard lock(mutex_);
  std::vector<Entry>& history = histories_.at(former.name);
  for (; history.size() > 1 && history.back().build != former.build; history.pop_back()) {
    if (const KeptBuild& build = history.back().build) set_aside_[former.name] = build->info.build_id;
  }
}

void Catalog::fall_back(const std::string& name) {
  const Former before = former(name);
  if (!before.build) {
    const std::lock_guard lock(mutex_);
    const double added_at = histories_.at(name).back().arrived_at;
    for (auto& [each, history] : histories_) {
      if (!history.back().build && history.back().arrived_at > added_at) history.pop_back();
    }
  }
  roll_back(before);
}

void Catalog::set_aside(const PluginInfo& build) {
  const std::lock_guard lock(mutex_);
  set_aside_[build.name] = build.build_id;
}

bool Catalog::is_set_aside(const PluginInfo& build) const {
  const std::lock_guard lock(mutex_);
  const auto found = set_aside_.find(build.name);
  return found != set_aside_.end() && found->second == build.build_id;
}

}  // namespace tf::core
