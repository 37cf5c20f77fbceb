#include "host/api/errors.h"

#include "host/api/openai_reply.h"

namespace tf::host {

http::Response error_response(std::string_view, int status, const std::string& message, const std::string& code) {
  return openai_error(status, message, code);
}

}  // namespace tf::host
