#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/checkpoint/checkpoint.h"
#include "core/device/sampler.h"

namespace tf::core {

struct GenerationDefaults {
  Sampling sampling;
  std::vector<int32_t> eos_tokens;  // of generation_config.json and config.json together
  std::string eos_text;             // tokenizer_config.json's eos_token, for the tokenizer to look up; may be empty
};

// Absent files and keys are fine, and a value out of range is ignored with a warning. Throws InputError for malformed
// JSON.
GenerationDefaults read_generation_defaults(const Checkpoint& checkpoint);

}  // namespace tf::core
