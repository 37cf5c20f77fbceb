#pragma once

#include <memory>
#include <string>

#include "host/api/openai_request.h"
#include "host/api/reply_writer.h"

namespace tf::host {

std::shared_ptr<ReplyWriter> make_openai_writer(const OpenAiStyle& style, const std::string& model,
                                                const core::Request& request);

// An empty code is written as null.
http::Response openai_error(int status, const std::string& message, const std::string& code = {});

}  // namespace tf::host
