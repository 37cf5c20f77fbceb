#include "sdk/contract/coverage.h"

#include <algorithm>
#include <utility>

#include "abi/kernels.h"
#include "sdk/records/records.h"

namespace tf::sdk::contract {
namespace {

bool declares(const Case& entry, const std::string& name) {
  return entry.where == Where::kCuda && !entry.planted &&
         std::ranges::any_of(entry.kernels, [&](const std::string& pattern) { return matches(pattern, name); });
}

}  // namespace

bool matches(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  for (size_t rest = star; rest <= name.size(); ++rest) {
    if (matches(pattern.substr(star + 1), name.substr(rest))) return true;
  }
  return false;
}

Coverage::Coverage(const std::vector<Case>& cases, Names image, bool required)
    : cases_(cases), image_(std::move(image)), required_(required) {}

Outcome Coverage::confirm(const Case& entry, const Names& launched) {
  std::string names;
  for (const std::string& name : launched) {
    if (!declares(entry, name)) continue;
    confirmed_.insert(name);
    names.append(names.empty() ? "" : "; ").append(name);
  }
  // A replacement may leave some of its op's cases to the op's own kernel.
  if (entry.tests_replacement) return {TF_VERDICT_PASS, names};
  for (const std::string& pattern : entry.kernels) {
    if (std::ranges::none_of(launched, [&](const std::string& name) { return matches(pattern, name); })) {
      return {TF_VERDICT_FAIL, "declares " + pattern + " but never launched it"};
    }
  }
  return {TF_VERDICT_PASS, names};
}

std::vector<Coverage::Finding> Coverage::findings(bool all_ran, bool hopper) const {
  if (image_.empty()) return {{"image", {TF_VERDICT_NOT_APPLICABLE, "the plugin has no GPU functions"}}};
  const uint32_t verdict = required_ ? TF_VERDICT_FAIL : TF_VERDICT_UNCOVERED;
  std::vector<Finding> found;
  size_t planted = 0;
  for (const std::string& name : image_) {
    if (name.starts_with("planted_")) {
      ++planted;
    } else if (std::ranges::none_of(cases_, [&](const Case& entry) { return declares(entry, name); })) {
      found.push_back({name, {verdict, "not under contract: no case declares it"}});
    } else if (all_ran && (hopper || !records::is_hopper_only(name)) && !confirmed_.contains(name)) {
      found.push_back({name, {verdict, "not under contract: no case that declares it launched it"}});
    }
  }
  const size_t real = image_.size() - planted;
  const std::string text = std::to_string(real - found.size()) + " of " + std::to_string(real) +
                           " GPU functions have a case, " + std::to_string(confirmed_.size()) +
                           " were seen to launch; " + std::to_string(planted) + " more are planted controls";
  found.push_back({"image", {found.empty() ? TF_VERDICT_PASS : TF_VERDICT_UNCOVERED, text}});
  return found;
}

}  // namespace tf::sdk::contract
