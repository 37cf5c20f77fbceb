#pragma once

#include <optional>

#include "core/models/language/language_model.h"
#include "host/generation/reply/reply_parser.h"
#include "host/generation/request/request.h"

namespace tf::host {

// Turns a request's tools and its choice among them into its steering, and gives what reads the calls in its reply;
// nothing if there can be none. Throws InputError if the model has no way to write a call.
std::optional<CallSyntax> steer_calls(const core::LanguageModel& model, GenerationRequest& request);

}  // namespace tf::host
