// Clients keep histories that a strict chat template refuses, and send them again on every turn. What a template takes
// is learnt by trying it on tiny conversations, and a history changes only where it has to.
#pragma once

#include <boost/json/fwd.hpp>

#include "core/text/chat/chat_template.h"

namespace tf::host {

// - A system message that the template would refuse, drop or move becomes a user's, joined to any of those beside it.
// - If it is picky about calls, they are numbered anew, or made one at a time. If it shows none, they become text, and
//   their results a user's messages.
// - If roles must alternate, neighbours of one role are joined, and "..." stands for a turn that is missing.
void fit_messages(const core::ChatTemplate& chat_template, boost::json::array& messages,
                  const boost::json::array& tools);

// If the template refuses the level in `reasoning_effort`, puts there the nearest that it takes, the higher on a tie.
void fit_effort(const core::ChatTemplate& chat_template, boost::json::object& kwargs);

}  // namespace tf::host
