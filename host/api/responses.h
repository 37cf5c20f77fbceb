// OpenAI's Responses API.
#pragma once

#include <functional>
#include <memory>

#include "host/api/fields.h"
#include "host/api/reply_writer.h"
#include "host/api/toolbox.h"

namespace tf::host {

// Is given a response once it is whole, before the client is.
using KeepResponse = std::function<void(const boost::json::object& response)>;

// Reads a body that recall_turns has seen. Throws InputError naming the field.
ApiCall read_response(const Field& body, KeepResponse keep);

bool is_item_reference(const boost::json::object& item);

struct ResponsesStyle {
  boost::json::object settings;  // the request's, which a response repeats
  bool seals_reasoning = false;
  Toolbox tools;
  KeepResponse keep;  // may be empty
};

std::shared_ptr<ReplyWriter> make_responses_writer(Outlet outlet, ResponsesStyle style);

}  // namespace tf::host
