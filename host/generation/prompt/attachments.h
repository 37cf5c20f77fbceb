// What a conversation holds beside text. Clients send their whole history each time, so one old attachment that cannot
// be read would have every later turn refused. The model is shown a note in its place, unless it is in the
// conversation's `fresh_message`.
#pragma once

#include <functional>

#include "core/media/cancel.h"
#include "core/models/options.h"
#include "host/generation/request/request.h"

namespace tf::host {

// Calls `use` with the prompt, its files turned into their text. If that throws an InputError that starts with the name
// of an old image or video, it is called again without that one. `vision` allows none of a kind that the model does
// not take. Blocks, and throws InputError.
void with_readable_attachments(Prompt prompt, const core::VisionOptions& vision, const core::IsCancelled& is_cancelled,
                               const std::function<void(Prompt)>& use);

}  // namespace tf::host
