// Wraps the plugin that INEXACT_PLUGIN names, and spoils one logit of each row under the condition that INEXACT_WHEN
// names. The first four change only its last bit, so that no token changes.
#include <dlfcn.h>

#include <cmath>
#include <cstdlib>
#include <set>
#include <string_view>
#include <vector>

#include "abi/generate.h"
#include "abi/plugin.h"
#include "abi/snapshot.h"

namespace {

const tf_plugin* inner = nullptr;
// "drafted", "resumed", "concurrent", "mixed", or "always" for a NaN.
std::string_view when;
uint32_t vocab = 0;
std::set<uint32_t> resumed_lanes;
std::vector<const tf_window*> in_flight;
bool has_pieces = false;

const tf_generate& inner_generate() { return *static_cast<const tf_generate*>(inner->capability(TF_GENERATE)); }
const tf_snapshot& inner_snapshot() { return *static_cast<const tf_snapshot*>(inner->capability(TF_SNAPSHOT)); }

void spoil(const tf_window& window) {
  const bool inexact = (when == "drafted" && window.rows > 1) || (when == "concurrent" && in_flight.size() > 1) ||
                       (when == "mixed" && has_pieces) || (when == "resumed" && resumed_lanes.contains(window.lane));
  for (size_t row = 0; window.logits != nullptr && row < window.rows; ++row) {
    float& logit = window.logits[row * vocab];
    if (inexact) logit = std::nextafter(logit, -INFINITY);
    if (when == "always") logit = NAN;
  }
}

tf_generate wrap_generate() {
  tf_generate table = inner_generate();
  table.plan = [](auto checkpoint, auto target, auto report, tf_generate_plan* plan, tf_error* error) {
    const tf_status status = inner_generate().plan(checkpoint, target, report, plan, error);
    vocab = plan->vocab_size;
    return status;
  };
  table.open_lane = [](tf_instance* instance, uint32_t lane, tf_error* error) {
    resumed_lanes.erase(lane);
    return inner_generate().open_lane(instance, lane, error);
  };
  table.submit = [](tf_instance* instance, const tf_window* const* windows, uint32_t count, tf_error* error) {
    in_flight.assign(windows, windows + count);
    has_pieces = false;
    return inner_generate().submit(instance, windows, count, error);
  };
  table.submit_pass = [](tf_instance* instance, auto pieces, uint32_t piece_count, auto windows, uint32_t count,
                         tf_error* error) {
    in_flight.assign(windows, windows + count);
    has_pieces = true;
    return inner_generate().submit_pass(instance, pieces, piece_count, windows, count, error);
  };
  table.collect = [](tf_instance* instance, tf_error* error) {
    const tf_status status = inner_generate().collect(instance, error);
    for (const tf_window* window : in_flight) spoil(*window);
    return status;
  };
  return table;
}

tf_snapshot wrap_snapshot() {
  tf_snapshot table = inner_snapshot();
  table.restore = [](tf_instance* instance, uint32_t lane, uint32_t position, auto from, tf_error* error) {
    resumed_lanes.insert(lane);
    return inner_snapshot().restore(instance, lane, position, from, error);
  };
  return table;
}

const void* capability(const char* id) {
  static const tf_generate generate = wrap_generate();
  static const tf_snapshot snapshot = wrap_snapshot();
  if (std::string_view(id) == TF_GENERATE) return &generate;
  if (std::string_view(id) == TF_SNAPSHOT) return &snapshot;
  return inner->capability(id);
}

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* host) {
  const char* path = std::getenv("INEXACT_PLUGIN");
  const char* condition = std::getenv("INEXACT_WHEN");
  void* library = path != nullptr && condition != nullptr ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (library == nullptr) return nullptr;
  when = condition;
  inner = reinterpret_cast<decltype(&tf_plugin_entry)>(dlsym(library, "tf_plugin_entry"))(host);
  static tf_plugin table = *inner;
  table.capability = capability;
  return &table;
}
