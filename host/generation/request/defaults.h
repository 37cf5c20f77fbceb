#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tf::host {

struct SamplingOverrides {
  std::optional<float> temperature;
  std::optional<uint32_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
};

// What the command line sets for requests that do not say. It beats the checkpoint's own defaults.
struct Defaults {
  SamplingOverrides sampling;
  std::optional<uint32_t> max_tokens;  // cut to what the prompt leaves of the context
  std::optional<bool> thinking;
  std::optional<uint32_t> thinking_budget;
  std::string reasoning_effort;  // one of kEfforts, or empty
  uint32_t draft_depth = 0;      // as core::LaneRequest's
};

}  // namespace tf::host
