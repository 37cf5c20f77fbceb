// The report's sections. `passage` is the bundled text's tokens: at least 300, and fewer than the context.
#pragma once

#include <cstdint>
#include <span>

#include "core/models/language/language_engine.h"
#include "core/plugins/language_instance.h"
#include "host/verify/report.h"

namespace tf::host::verification {

void describe_machine(Report& report, const core::Target& target, const core::Plugin& plugin);
void describe_weights(Report& report, const core::PlanReport& plan);
void describe_setup(Report& report, const core::ModelPlan& plan);
void describe_loaded(Report& report, const core::ModelPlan& plan);
void check_answers(Report& report, core::LanguageEngine& engine);
void check_promises(Report& report, core::LanguageEngine& engine, std::span<const int32_t> passage);
void measure_speed(Report& report, core::LanguageEngine& engine, std::span<const int32_t> passage);
void measure_perplexity(Report& report, core::LanguageInstance& instance, std::span<const int32_t> passage);

}  // namespace tf::host::verification
