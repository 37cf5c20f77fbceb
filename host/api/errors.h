#pragma once

#include <string>
#include <string_view>

#include "core/util/error.h"
#include "host/http/exchange.h"

namespace tf::host {

// An empty code is written as null.
http::Response openai_error(int status, const std::string& message, const std::string& code = {});
http::Response anthropic_error(int status, const std::string& message);

// In the shape of the dialect that is spoken at `path`.
http::Response error_response(std::string_view path, int status, const std::string& message,
                              const std::string& code = {});

// The error's message. An overflow's starts with the words by which that dialect's clients know to compact.
std::string word_error(std::string_view path, const core::InputError& error);

}  // namespace tf::host
