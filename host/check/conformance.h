#pragma once

#include "core/loader/plugin.h"
#include "host/check/report.h"

namespace tf::check {

// What can be asked of a plugin with no checkpoint: each capability that it lists has a table, and no other has.
void check_conformance(const core::Plugin& plugin, Report& report);

}  // namespace tf::check
