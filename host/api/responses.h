// OpenAI's Responses API, with nothing stored between requests.
#pragma once

#include <memory>

#include "host/api/fields.h"
#include "host/api/reply_writer.h"
#include "host/api/toolbox.h"

namespace tf::host {

// Throws InputError naming the field.
ApiCall read_response(const Field& body);

struct ResponsesStyle {
  boost::json::object settings;  // the request's, which a response repeats
  bool seals_reasoning = false;
  Toolbox tools;
};

std::shared_ptr<ReplyWriter> make_responses_writer(Outlet outlet, ResponsesStyle style);

}  // namespace tf::host
