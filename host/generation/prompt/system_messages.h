#pragma once

#include <boost/json/fwd.hpp>

#include "core/text/chat/chat_template.h"

namespace tf::host {

// A system message in mid-history stays where it is, which keeps the prompt cache. If the template would refuse, drop
// or move it, it becomes a user's, joined to any of those beside it.
void fit_later_system_messages(const core::ChatTemplate& chat_template, boost::json::array& messages);

}  // namespace tf::host
