#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/models/language/language_engine.h"

namespace tf::host::verification {

// Greedy, with no drafts and no prompt cache.
core::LaneRequest plain_request(std::vector<int32_t> prompt, uint32_t max_tokens);

// As a user's turn with thinking off, or as a text to complete if the model cannot chat.
std::vector<int32_t> encode_question(const core::LanguageModel& model, const std::string& question);

// Submits the requests together and waits for all. Throws if one fails.
std::vector<core::Finish> run_together(core::LanguageEngine& engine, std::vector<core::LaneRequest> requests);
inline core::Finish run_alone(core::LanguageEngine& engine, const core::LaneRequest& request) {
  return run_together(engine, {request}).front();
}

}  // namespace tf::host::verification
