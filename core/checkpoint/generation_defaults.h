#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/checkpoint/checkpoint.h"
#include "core/device/sampler.h"

namespace tf::core {

struct GenerationDefaults {
  Sampling sampling;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  float repetition_penalty = 1;
  std::optional<uint32_t> max_new_tokens;
  std::optional<uint32_t> max_length;  // of the prompt and the reply together
  std::vector<std::string> stop_strings;
  std::vector<int32_t> eos_tokens;  // of generation_config.json and config.json together
  std::string eos_text;             // tokenizer_config.json's eos_token, for the tokenizer to look up; may be empty
};

// Absent files and keys are fine. Throws InputError for malformed JSON, and by name for a setting that is out of range,
// or that would change the reply and is not implemented.
GenerationDefaults read_generation_defaults(const Checkpoint& checkpoint);

}  // namespace tf::core
