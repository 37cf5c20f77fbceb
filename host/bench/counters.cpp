#include "host/bench/counters.h"

#include <stdexcept>

#include "host/bench/lookup.h"

namespace tf::bench {

Counters Counters::read(const Endpoint& endpoint, const std::string& model) {
  boost::json::value health;
  try {
    health = endpoint.get("/health");
  } catch (const std::runtime_error&) {
    return {};  // the route is no part of OpenAI's API
  }
  Counters counters;
  const boost::json::array* models = array_at(health, "/models");
  if (models == nullptr) return counters;
  for (const boost::json::value& entry : *models) {
    const boost::json::value* totals = value_at(entry, "/counters");
    if (totals == nullptr || !totals->is_object() || (models->size() > 1 && text_at(entry, "/id") != model)) continue;
    counters.read_ = true;
    for (const auto& [name, total] : totals->get_object()) {
      if (total.is_number()) counters.totals_[name] = total.to_number<double>();
    }
  }
  return counters;
}

Counters Counters::since(const Counters& earlier) const {
  if (!earlier.read_) return {};
  Counters growth = *this;
  for (auto& [name, total] : growth.totals_) total -= earlier[name].value_or(0);
  return growth;
}

Counters& Counters::operator+=(const Counters& other) {
  for (const auto& [name, total] : other.totals_) totals_[name] += total;
  return *this;
}

Figure Counters::operator[](const std::string& name) const {
  const auto found = totals_.find(name);
  return found == totals_.end() ? Figure() : found->second;
}

}  // namespace tf::bench
