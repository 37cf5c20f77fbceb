// Nemotron-H as a GGUF stores it. The functions of nemotron_h.h come here when they are given one.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sdk/checkpoint/binder.h"
#include "sdk/checkpoint/config.h"
#include "sdk/drafters/mtp/mtp.h"

namespace tf::sdk::nemotron_h::gguf {

// A file whose MoE layers each have an expert count or a width of their own counts as a "nemotron_h_puzzle".
std::optional<std::string> decline_unless(const Config& metadata, std::string_view model_type);

Model describe(const Config& metadata, Binder& weights);

// Nothing if the file, which is the model's or one of its own, has no MTP head.
Drafter describe_mtp(const Config& metadata, Binder& weights, const Model& model);

}  // namespace tf::sdk::nemotron_h::gguf
