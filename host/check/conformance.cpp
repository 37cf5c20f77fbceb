#include "host/check/conformance.h"

#include <cstring>

namespace tf::check {

void check_conformance(const core::Plugin& plugin, Report& report) {
  for (const std::string& id : plugin.info().capabilities) {
    const void* table = plugin.capability(id.c_str());
    uint32_t size = 0;
    if (table != nullptr) std::memcpy(&size, table, sizeof(size));
    if (size < sizeof(size)) {
      report.add({TF_VERDICT_FAIL, kConformanceGate, id, "it is listed, but has no table that starts with its size"});
    } else {
      report.add({TF_VERDICT_PASS, kConformanceGate, id, "a table of " + std::to_string(size) + " bytes"});
    }
  }
  constexpr const char* kUnknown = "tf.unknown/0";
  if (plugin.capability(kUnknown) != nullptr) {
    report.add({TF_VERDICT_FAIL, kConformanceGate, kUnknown, "the plugin gives a table for an id that it cannot know"});
  }
}

}  // namespace tf::check
